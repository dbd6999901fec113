"""Where on a slide the tissue is."""

import numpy as np
from skimage import morphology

from pathcamp.slides.overview import Overview
from pathcamp.slides.stain import Mask, glass_colour, ink_coloured, stained

_FAT_CELL_MICRONS = 120
"""Gaps up to this wide are part of the tissue."""
_DUST_MICRONS = 20
_THINNEST_STROKE_MICRONS = 40
"""Anything thinner that has the colour of ink is pigment, blood or a nucleus."""
_INK_HALO_MICRONS = 60


def find_tissue(overview: Overview) -> Mask:
    """True for each of the overview's pixels that is stained tissue, and not under a pen's ink."""

    def square(microns: float) -> Mask:
        return np.ones((2 * round(microns / overview.mpp / 2) + 1,) * 2, bool)

    pixels = np.asarray(overview.image)
    ink = ink_coloured(pixels)
    if ink.any():
        ink = morphology.dilation(morphology.opening(ink, square(_THINNEST_STROKE_MICRONS)), square(_INK_HALO_MICRONS))
    stain = stained(pixels, glass_colour(pixels)) & ~ink
    stain = morphology.remove_small_objects(stain, max_size=int((_DUST_MICRONS / overview.mpp) ** 2), connectivity=2)
    # Padded, or the glass between the tissue and the slide's edge would count as a gap.
    gap = square(_FAT_CELL_MICRONS)
    tissue: Mask = morphology.closing(np.pad(stain, len(gap)), gap)[len(gap) : -len(gap), len(gap) : -len(gap)] & ~ink
    return tissue
