"""Where on a slide the tissue is."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from skimage import morphology

from pathcamp.slides.grid import Grid
from pathcamp.slides.overview import Overview
from pathcamp.slides.stain import Mask, glass_colour, ink_coloured, stained

_FAT_CELL_MICRONS = 120
"""Gaps up to this wide are part of the tissue."""
_DUST_MICRONS = 20
_THINNEST_STROKE_MICRONS = 40
"""Anything thinner that has the colour of ink is pigment, blood or a nucleus."""
_INK_HALO_MICRONS = 60
LEAST_TISSUE = 0.25
"""The share of a tile. Low, so that a thin core is not lost between two rows."""
MOST_INK = 0.25


@dataclass(frozen=True, eq=False)
class Tissue:
    overview: Overview
    mask: Mask
    """For each of the overview's pixels: stained tissue that is not under a pen's ink."""
    ink: Mask

    def tiles_of(self, grid: Grid) -> Grid:
        grid = grid[self.share_of(grid) >= LEAST_TISSUE]
        return grid[grid.cover(self.ink, self.overview.downsample) <= MOST_INK] if self.ink.any() else grid

    def share_of(self, grid: Grid) -> NDArray[np.float64]:
        """What the overview could not show may be tissue, so that its tiles are tried, and counted if they are lost."""
        return grid.cover(self.mask | self.overview.damaged, self.overview.downsample)


def find_tissue(overview: Overview) -> Tissue:
    def square(microns: float) -> Mask:
        return np.ones((2 * round(microns / overview.mpp / 2) + 1,) * 2, bool)

    pixels = np.asarray(overview.image)
    glass = glass_colour(pixels)
    ink = ink_coloured(pixels, glass)
    if ink.any():
        ink = morphology.dilation(morphology.opening(ink, square(_THINNEST_STROKE_MICRONS)), square(_INK_HALO_MICRONS))
    stain = stained(pixels, glass) & ~ink
    stain = morphology.remove_small_objects(stain, max_size=int((_DUST_MICRONS / overview.mpp) ** 2), connectivity=2)
    # Padded, or the glass between the tissue and the slide's edge would count as a gap.
    gap = square(_FAT_CELL_MICRONS)
    closed = morphology.closing(np.pad(stain, len(gap)), gap)[len(gap) : -len(gap), len(gap) : -len(gap)]
    return Tissue(overview, closed & ~ink, ink)
