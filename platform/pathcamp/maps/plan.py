"""Which versions are mapped, and at what tile size. A plan is complete in itself, so any worker can carry it out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pathcamp.data.images import MAX_SIDE
from pathcamp.engine import Engine
from pathcamp.errors import InputError, some_of
from pathcamp.routing.router import Refusal
from pathcamp.settings import Compute
from pathcamp.slides.tiling import Tiling
from pathcamp.versions import Card, Snapshot, TaskSource, Version

MOST_OVERLAP = 4


@dataclass(frozen=True)
class Request:
    version: Version
    tiling: Tiling
    label: str | None = None
    """The class whose evidence a slide task shows, where the user chose one."""


@dataclass(frozen=True, eq=False)
class Plan:
    """Also the `TaskSource` of its own versions."""

    requests: tuple[Request, ...]
    weights: Mapping[str, bytes]
    overlap: int = 1
    """How many tiles of a slide task start along one tile's side."""

    def snapshot(self) -> Snapshot:
        return Snapshot({}, {})

    def version(self, name: str, number: int) -> Version | None:
        return next((each.version for each in self.requests if str(each.version) == f"{name}@{number}"), None)

    def read(self, sha256: str) -> bytes:
        return self.weights[sha256]


def plan_maps(
    source: TaskSource,
    tasks: Sequence[str],
    *,
    tile_microns: Sequence[str] = (),
    label: str | None = None,
    overlap: int = 1,
) -> Plan:
    """Each of `tile_microns` is `N`, for the tile tasks that recorded no size, or `NAME=N`, for that task."""
    versions: dict[str, Version] = {}
    # Naming a version runs no model, and the GPU may be on another node.
    for question in Engine(source, Compute(device="cpu")).route(tasks=tasks):
        if isinstance(question, Refusal):
            raise InputError(f"--task: {question.detail}")
        versions[str(question.candidates[0])] = question.candidates[0]
    cards = [version.card for version in versions.values()]
    of_slides = [card for card in cards if card.bags]
    if not 1 <= overlap <= MOST_OVERLAP:
        raise InputError(f"--overlap must be from 1 to {MOST_OVERLAP}, not {overlap}")
    if not of_slides and (overlap > 1 or label is not None):
        raise InputError("--overlap and --label are for slide tasks, and no --task names one")
    for card in of_slides:
        if label is not None and label not in card.labels:
            raise InputError(f"--label: {card.name} has no label {label!r}, only {some_of(card.labels)}")
    widths = _widths(tile_microns, cards)
    requests = tuple(Request(version, _tiling(version.card, widths), label) for version in versions.values())
    return Plan(requests, {card.weights: source.read(card.weights) for card in cards}, overlap)


def _widths(given: Sequence[str], cards: Sequence[Card]) -> dict[str, float]:
    """In microns, by task; under the empty name, for any task that recorded none."""
    widths = {}
    for text in given:
        name, _, number = text.rpartition("=")
        if not (number.replace(".", "", 1).isdecimal() and 1 <= float(number) <= MAX_SIDE):
            raise InputError(f"--tile-microns must be N or NAME=N, with N from 1 to {MAX_SIDE}, not {text!r}")
        if not any(card.name == name if name else not card.tiling for card in cards if not card.bags):
            raise InputError(f"--tile-microns {text}: no tile task here {'has that name' if name else 'lacks a size'}")
        widths[name] = float(number)
    return widths


def _tiling(card: Card, widths: Mapping[str, float]) -> Tiling:
    if card.bags:
        if not card.bags.tiling:
            raise InputError(f"--task: {card.name} takes no slides, only feature files that are {card.bags.features}")
        return card.bags.tiling
    microns = widths.get(card.name) or (card.tiling.microns if card.tiling else widths.get(""))
    if not microns:
        raise InputError(
            f"{card.name} does not record how wide its tiles are on the glass. Give that with "
            f"--tile-microns {card.name}=N, or onboard it again with data.mpp."
        )
    # Tiles that training enlarged are cut as small as they were, so that they show no more detail now.
    pixels = min(card.tiling.pixels if card.tiling else MAX_SIDE, card.backbone.image_size)
    return Tiling(mpp=round(microns / pixels, 9), pixels=pixels)
