"""Outlines drawn on a slide, from GeoJSON as QuPath exports it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import shapely
from shapely.affinity import translate
from shapely.errors import ShapelyError
from shapely.geometry import shape

from pathcamp.errors import InputError
from pathcamp.files import read_text
from pathcamp.slides.formats import MAX_OUTLINE_BYTES


@dataclass(frozen=True)
class Outline:
    area: shapely.Geometry
    """Valid polygons, in level-0 pixels."""
    name: str | None
    """QuPath's classification, or else the object's name."""

    @property
    def ignored(self) -> bool:
        """QuPath's classes `Ignore*` and the like mark what must be left out."""
        return (self.name or "").casefold().startswith("ignore")


def read_outlines(path: Path, offset: tuple[int, int] = (0, 0)) -> list[Outline]:
    """`offset` is the slide's: QuPath counts from where the scanned area starts. Points and lines are left out."""
    try:
        found = json.loads(read_text(path, MAX_OUTLINE_BYTES), parse_constant=_refuse)
        features = found if isinstance(found, list) else found.get("features", [found])
        outlines = [_outline(feature, offset) for feature in features if feature.get("geometry", feature)]
    except KeyError as error:
        raise InputError(f"{path}: not GeoJSON: an object lacks {error}") from None
    except (ValueError, TypeError, AttributeError, IndexError, RecursionError, ShapelyError) as error:
        raise InputError(f"{path}: not GeoJSON: {error}") from None
    return [outline for outline in outlines if not outline.area.is_empty]


def read_region(path: Path, offset: tuple[int, int] = (0, 0)) -> shapely.Geometry:
    """All that is outlined, less what is to be ignored, in level-0 pixels."""
    outlines = read_outlines(path, offset)
    wanted = shapely.union_all([outline.area for outline in outlines if not outline.ignored])
    region = wanted.difference(shapely.union_all([outline.area for outline in outlines if outline.ignored]))
    if region.is_empty:
        raise InputError(f"{path}: outlines no area")
    return region


def _outline(feature: dict[str, Any], offset: tuple[int, int]) -> Outline:
    # Outlines drawn by hand cross themselves.
    repaired = shapely.make_valid(shape(feature.get("geometry", feature)), method="structure", keep_collapsed=False)
    area = shapely.union_all([part for part in shapely.get_parts(repaired) if part.area])
    properties = feature.get("properties") or {}
    named = properties.get("classification")
    if isinstance(named, dict):
        named = named.get("name") or ": ".join(named.get("names", ()))
    name = named or properties.get("name")
    return Outline(translate(area, *offset), None if name is None else str(name))


def _refuse(constant: str) -> float:
    raise ValueError(f"{constant} is not a number")
