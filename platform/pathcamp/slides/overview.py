"""The whole slide at low resolution, in bounded memory. It comes from the pyramid, never a label or macro image."""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np
from PIL import Image

from pathcamp.errors import InputError
from pathcamp.slides.pyramid import WHITE, Box, Unreadable
from pathcamp.slides.reader import Slide
from pathcamp.slides.stain import Mask

MAX_PIXELS = 4096 * 4096
_COARSEST_MPP = 8.5
"""Where the slide's size allows: the walls of fat cells still show."""
_BLOCK, _SMALLEST_BLOCK = 2048, 256
"""In pixels of the level that is read."""
_MOST_DAMAGED_BLOCKS = 1000


@dataclass(frozen=True, eq=False)
class Overview:
    image: Image.Image
    downsample: int
    """Level-0 pixels along one of the image's."""
    mpp: float
    damaged: Mask
    """Where the image could not be read, and is white."""


def read_overview(slide: Slide) -> Overview:
    downsample = 1 << max(0, math.floor(math.log2(_COARSEST_MPP / slide.mpp)))
    while math.prod(slide.size) > MAX_PIXELS * downsample**2:
        downsample *= 2
    width, height = (math.ceil(side / downsample) for side in slide.size)
    image, damaged = Image.new("RGB", (width, height), WHITE), np.zeros((height, width), bool)
    shrink = slide.source_for(downsample)[1]
    blocks, failures = _blocks(Box(0, 0, width, height), max(1, _BLOCK // shrink))[::-1], 0
    while blocks:
        block = blocks.pop()
        try:
            image.paste(slide.read(block.times(downsample), block.size), block[:2])
        except Unreadable as error:
            if max(block.size) > max(1, _SMALLEST_BLOCK // shrink):
                blocks += _blocks(block, math.ceil(max(block.size) / 2))
                continue
            damaged[block.top : block.bottom, block.left : block.right] = True
            if (failures := failures + 1) > _MOST_DAMAGED_BLOCKS:
                raise InputError(
                    f"{slide.location}: much of it is unreadable ({error}). Copy or scan it again."
                ) from None
    return Overview(image, downsample, slide.mpp * downsample, damaged)


def _blocks(box: Box, side: int) -> list[Box]:
    corners = product(range(box.top, box.bottom, side), range(box.left, box.right, side))
    return [Box(left, top, min(left + side, box.right), min(top + side, box.bottom)) for top, left in corners]
