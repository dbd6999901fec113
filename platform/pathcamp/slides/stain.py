"""What a pixel's colour says: glass, stain or ink. Thresholds are in sRGB levels of 255."""

import numpy as np
from numpy.typing import NDArray

from pathcamp.data.images import Pixels
from pathcamp.errors import InputError

Mask = NDArray[np.bool_]

_BLACK = 50
_LEAST_STAIN = 7
"""Just above the noise of glass."""
_TRACE_OF_PINK = 3
_SAMPLED = 250_000


def check_brightfield(pixels: Pixels, name: str) -> None:
    """Some scanners leave what they skipped black, so darkness alone is not enough to refuse a slide."""
    sample = _sample(pixels)
    scanned = sample[sample.min(axis=1) < 255]
    lit = scanned[scanned.max(axis=1) >= _BLACK]
    if len(lit) < len(scanned) / 2 and (len(lit) < len(scanned) / 100 or np.median(lit.mean(axis=1)) < 128):
        raise InputError(f"{name}: nearly all dark, as fluorescence or a mask is; this is not brightfield tissue")


def glass_colour(pixels: Pixels) -> NDArray[np.int16]:
    """Pure white is what scanners put where they skipped, so it says nothing about the glass."""
    sample = _sample(pixels)
    darkest = sample.min(axis=1)
    pale = sample[(darkest >= 180) & (darkest < 254) & (sample.max(axis=1) - darkest <= 20)]
    if len(pale):
        low, colour, high = np.quantile(pale, [0.25, 0.5, 0.75], axis=0).astype(np.int16)
        # Where the glass itself is pure white, the palest pixels left are tissue, which is pink and uneven.
        if min(colour[0], colour[2]) - colour[1] < _LEAST_STAIN / 2 or high[1] - low[1] < _LEAST_STAIN:
            return np.asarray(colour)
    return np.full(3, 255, np.int16)


def stained(pixels: Pixels, glass: NDArray[np.int16]) -> Mask:
    """A stain absorbs some colours more than others. Dust, shadows and the coverslip's edge are grey."""
    red, green, blue = (np.maximum(glass[channel] - pixels[..., channel], 0) for channel in range(3))
    coloured = np.maximum(np.maximum(red, green), blue) - np.minimum(np.minimum(red, green), blue) >= _LEAST_STAIN
    # JPEG keeps the darkness of a fat cell's thin wall, but smears its colour down to a trace of pink.
    found: Mask = coloured | ((green >= _LEAST_STAIN) & (2 * green - red - blue >= _TRACE_OF_PINK))
    return found


def ink_coloured(pixels: Pixels, glass: NDArray[np.int16]) -> Mask:
    """Haematoxylin and eosin both absorb green most, and DAB absorbs blue most; marker pens mostly absorb red."""
    red, green, blue = (pixels[..., channel] * np.float32(glass.mean() / glass[channel]) for channel in range(3))
    green_pen = ((green > red + 12) & (green >= blue)) | ((green > red) & (blue < green + 30) & (red < 130))
    blue_pen = (blue > red + 70) & (green > red + 5)
    # Blood is red too, but lets more blue through.
    red_pen = (red > 130) & (green < 60) & (blue < 45)
    black_pen = (red < _BLACK) & (green < _BLACK) & (blue < _BLACK)
    found: Mask = green_pen | blue_pen | red_pen | black_pen
    return found


def _sample(pixels: Pixels) -> Pixels:
    """(pixels, 3), evenly spread."""
    step = max(1, round((pixels.size / 3 / _SAMPLED) ** 0.5))
    return pixels[::step, ::step].reshape(-1, 3)
