"""A picture of which tiles were taken from a slide."""

import io
from collections.abc import Mapping

from PIL import Image, ImageDraw, ImageFilter

from pathcamp.slides.grid import Grid
from pathcamp.slides.overview import Overview

Colour = tuple[int, int, int]

LONGEST_SIDE = 1024
_MOST_ENLARGEMENT = 4
# From Okabe and Ito's palette for colour-blind readers.
TAKEN, OUT_OF_FOCUS, UNREADABLE = (0, 158, 115), (230, 159, 0), (0, 0, 0)


def draw_thumbnail(overview: Overview, outlined: Mapping[Colour, Grid]) -> bytes:
    """A JPEG with each set of tiles tinted and outlined in its colour. Later sets are drawn over earlier ones."""
    zoom = min(LONGEST_SIDE / max(overview.image.size), _MOST_ENLARGEMENT)
    image = overview.image.resize(
        (max(1, round(overview.image.width * zoom)), max(1, round(overview.image.height * zoom)))
    )
    scale = zoom / overview.downsample
    for colour, grid in outlined.items():
        if len(grid):
            area = Image.new("L", image.size)
            pen = ImageDraw.Draw(area)
            for x, y in grid.corners.tolist():
                pen.rectangle((x * scale, y * scale, (x + grid.side) * scale, (y + grid.side) * scale), fill=255)
            image.paste(colour, mask=area.point(lambda inside: inside // 6))
            image.paste(colour, mask=area.filter(ImageFilter.FIND_EDGES).filter(ImageFilter.MaxFilter(3)))
    file = io.BytesIO()
    image.save(file, "JPEG", quality=88, subsampling=0)
    return file.getvalue()
