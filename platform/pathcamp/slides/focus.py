"""Telling tiles that are blank or out of focus."""

import numpy as np

from pathcamp.data.images import Pixels
from pathcamp.slides.stain import Mask

_FAR = 4
"""In the tile's pixels."""
_LEAST_SHARPNESS = 0.085
_LEAST_RANGE, _PALE = 12, 180


def blank(tiles: Pixels) -> Mask:
    """For (tiles, side, side, 3): pale, with nothing to see."""
    green = tiles[..., 1]
    darkest = green.min(axis=(1, 2))
    found: Mask = (darkest >= _PALE) & (green.max(axis=(1, 2)) - darkest < _LEAST_RANGE)
    return found


def out_of_focus(tiles: Pixels) -> Mask:
    """For (tiles, side, side, 3). Green carries most of a stain's contrast.

    Sharpness is the squared change between neighbouring pixels over that between pixels four apart, which does not
    depend on how strong the stain is. It falls to 1/16 for a perfectly smooth image; tissue in focus has 0.1 or more.
    """
    return np.array([_sharpness(tile[..., 1]) < _LEAST_SHARPNESS for tile in tiles], bool)


def _sharpness(green: Pixels) -> float:
    levels = green.astype(np.float32)
    near, far = (
        np.square(levels[step:] - levels[:-step]).mean() + np.square(levels[:, step:] - levels[:, :-step]).mean()
        for step in (1, _FAR)
    )
    return float(near / far) if far else 0.0
