"""Colours that colour-blind readers can tell apart: Okabe and Ito's seven, then five of Paul Tol's."""

from collections.abc import Collection, Sequence
from itertools import cycle

Colour = tuple[int, int, int]

BLUE, VERMILION = (0, 114, 178), (213, 94, 0)
GREYS = (120, 120, 120), (40, 40, 40)
_COOL: list[Colour] = [BLUE, (86, 180, 233), (0, 158, 115)]
_WARM: list[Colour] = [VERMILION, (240, 228, 66), (204, 121, 167), (230, 159, 0)]
_TOL: list[Colour] = [(51, 34, 136), (136, 34, 85), (153, 153, 51), (68, 170, 153), (170, 68, 153)]


def class_colours(labels: Sequence[str], benign: Collection[str]) -> dict[str, Colour]:
    """The same on every slide. Up to three benign classes, or else the first, are cool. Past twelve, they repeat."""
    quiet = [label for label in labels if label in benign] or [labels[0]]
    colours = dict(zip(quiet, _COOL, strict=False))
    rest = cycle([*_WARM, *_COOL[len(colours) :], *_TOL])
    # Findings choose first, so that vermilion never goes to a fourth benign class.
    colours |= {label: next(rest) for label in sorted(labels, key=quiet.__contains__) if label not in colours}
    return {label: colours[label] for label in labels}
