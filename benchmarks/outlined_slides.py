"""Pictures of tissue with rounded outlines that are known exactly, and those outlines as QuPath exports them."""

import json
import math
import random
from collections.abc import Callable, Mapping, Sequence
from itertools import product
from pathlib import Path

import numpy as np
import shapely
from PIL import Image, ImageDraw
from shapely.affinity import scale
from shapely.geometry import mapping

from benchmarks.built_slides import GLASS
from pathcamp.data.drawn import DRAWN_TASKS, SIZE, Look, draw_tile

Layer = tuple[shapely.Geometry, Callable[[], Image.Image]]
"""An area in pixels, and where the tiles that fill it come from."""


def blob(chance: random.Random, x: float, y: float, radius: float) -> shapely.Polygon:
    angles = np.linspace(0, 2 * math.pi, 240, endpoint=False)
    waves = sum(chance.uniform(0.1, 0.3) / n**1.3 * np.sin(n * angles + chance.uniform(0, 7)) for n in range(2, 16))
    return shapely.Polygon(np.c_[np.cos(angles), np.sin(angles)] * radius * (1 + waves[:, None]) + (x, y))


def paint(size: tuple[int, int], layers: Sequence[Layer], side: int, chance: random.Random) -> Image.Image:
    """Later layers cover earlier ones. Each has its tiles, `side` pixels wide, on a grid with a random shift."""
    image = Image.new("RGB", size, GLASS)
    for area, next_tile in layers:
        mask = Image.new("1", size)
        for polygon in shapely.get_parts(area):
            for hole, ring in enumerate(shapely.get_rings(polygon)):
                ImageDraw.Draw(mask).polygon(list(ring.coords), fill=not hole)
        for x, y in product(*(range(-chance.randrange(side), length, side) for length in size)):
            if (window := mask.crop((x, y, x + side, y + side))).getbbox():
                image.paste(next_tile().convert("RGB").resize((side, side)), (x, y), window)
    return image


def write_outlines(path: Path, areas: Mapping[str, shapely.Geometry]) -> Path:
    features = [
        {"type": "Feature", "geometry": mapping(area), "properties": {"classification": {"name": name}}}
        for name, area in areas.items()
        if not area.is_empty
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def drawn_section(chance: random.Random, across: int, down: int) -> tuple[Image.Image, dict[str, shapely.Geometry]]:
    """A rim of glands around stroma, and a tumour that grows through both. Its size is in drawn tiles."""
    width, height = across * SIZE, down * SIZE
    tissue = scale(blob(chance, width / 2, height / 2, height * 0.41), width / height, 1)
    core = tissue & scale(blob(chance, width * 0.48, height * 0.6, height * 0.3), width / height, 1)
    nests = ((0.66, 0.36, 0.25), (0.47, 0.62, 0.07), (0.6, 0.72, 0.045))
    tumour = tissue & shapely.union_all([blob(chance, width * x, height * y, height * r) for x, y, r in nests])
    colon, random_ = DRAWN_TASKS[0], np.random.default_rng(chance.randrange(1 << 32))
    looks = ((tissue, colon.classes["benign"]), (core, Look("stroma", 14, 1.6)), (tumour, colon.classes["tumour"]))
    layers = [(area, lambda look=look: draw_tile(look, colon.stroma, random_)) for area, look in looks]
    outlines = {"glands": tissue - core - tumour, "stroma": core - tumour, "tumour": tumour}
    return paint((width, height), layers, SIZE, chance), outlines
