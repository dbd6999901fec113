"""A map's tiles as WSInfer's CSV, with columns of ours after theirs."""

import csv
import io
from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

from pathcamp.slides.grid import Grid


def as_csv(
    grid: Grid, labels: Iterable[str], probabilities: NDArray[np.floating], more: Mapping[str, Iterable[object]]
) -> bytes:
    """In level-0 pixels. A label is only ever part of a heading that starts with `prob_`, so it is never a formula."""
    text = io.StringIO()
    table = csv.writer(text, lineterminator="\n")
    table.writerow(["minx", "miny", "width", "height", *(f"prob_{label}" for label in labels), *more])
    for corner, scores, *rest in zip(grid.corners, probabilities.astype(np.float32), *more.values(), strict=True):
        table.writerow([*corner, grid.side, grid.side, *scores, *rest])
    return text.getvalue().encode()
