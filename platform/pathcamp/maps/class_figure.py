"""The figure of a tile task's map, and of the tiles that annotations label."""

import math
from collections.abc import Sequence
from typing import Any

import shapely
from matplotlib.patches import Patch

from pathcamp.maps.canvas import FAINT, GAP, HEADING, MARGIN, WIDTH, View, as_png, draw, page, panel, tint, wrapped
from pathcamp.maps.colours import Colour
from pathcamp.maps.regions import Region

_COLUMNS, _MOST_ENTRIES = 4, 12


def class_figure(
    view: View,
    title: str,
    subtitle: str,
    regions: Sequence[Region],
    *,
    captions: tuple[str, str] = ("Slide", "Map"),
    outlines: Sequence[tuple[Colour, shapely.Geometry]] = (),
) -> bytes:
    """The slide with `outlines`, beside the slide under its regions. The legend has the twelve largest."""
    listed = [region for region in regions if region.label is not None or region.mm2]
    largest = sorted(listed, key=lambda region: -region.mm2)[:_MOST_ENTRIES]
    width = (WIDTH - 2 * MARGIN - GAP) / 2
    height, rows = view.height_at(width), math.ceil(len(largest) / _COLUMNS)
    lines = 1 + max((len(wrapped(region.words, 26).splitlines()) for region in largest), default=1)
    whole = HEADING + height + 0.35 + rows * (0.22 * lines + 0.15)
    with page(whole, title, subtitle) as figure:
        plain, mapped = (panel(figure, MARGIN + at * (width + GAP), HEADING, width, height) for at in (0, 1))
        view.show(plain, captions[0])
        view.add_scale_bar(plain)
        for colour, area in outlines:
            draw(plain, area, facecolor="none", edgecolor=tint(colour), linewidth=1.8)
        view.show(mapped, captions[1], grey=True)
        for region in regions:
            draw(mapped, region.area, **_look(region))

        total = sum(region.mm2 for region in regions)
        entries = {_entry(region, total): Patch(**_look(region)) for region in listed if region in largest}
        figure.legend(
            entries.values(),
            entries,
            loc="upper center",
            bbox_to_anchor=(0.5, 1 - (HEADING + height + 0.08) / whole),
            ncols=_COLUMNS,
            frameon=False,
            handleheight=2,
            columnspacing=2.5,
        )
        if len(listed) > len(largest):
            figure.text(MARGIN / WIDTH, 0.1 / whole, f"and {len(listed) - len(largest)} smaller classes", color=FAINT)
        return as_png(figure)


def _look(region: Region) -> dict[str, Any]:
    if region.label is None:
        hatch = "////" if region.words == "unfamiliar" else "...."
        return {"facecolor": (1, 1, 1, 0.35), "edgecolor": tint(region.colour), "hatch": hatch, "linewidth": 0.3}
    # With an edge, the class drawn last would cover its neighbours on a large slide.
    return {"facecolor": tint(region.colour, 0.6), "linewidth": 0}


def _entry(region: Region, total: float) -> str:
    share = f" ({region.mm2 / total:.0%})" if total else ""
    # Matplotlib leaves out an entry that starts with an underscore.
    return f"\N{ZERO WIDTH SPACE}{wrapped(region.words, 26)}\n{region.mm2:,.{2 if total >= 1 else 4}f} mm²{share}"
