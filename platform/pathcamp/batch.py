"""One batch through the models: the trunk once for each tile, then each task's own part on the tiles that ask it."""

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch

from pathcamp.answers import Answer, Match
from pathcamp.backbones.encoder import TrunkOutput
from pathcamp.data.images import ImageInput, Pixels, open_image, resize
from pathcamp.errors import PathcampError
from pathcamp.loading import LoadedTask, Loader
from pathcamp.routing.router import Refusal, Route, list_tasks
from pathcamp.routing.settling import Likeness, settle
from pathcamp.versions import Version

Question = Route | Refusal
Place = tuple[int, int]
"""Of a case in the batch, and of a question in that case."""

_DECODERS = ThreadPoolExecutor(4, "decode")


@dataclass(frozen=True)
class Case:
    name: str
    image: ImageInput
    questions: tuple[Question, ...]


@torch.no_grad()
def answer_batch(cases: Sequence[Case], loader: Loader) -> list[list[Answer]]:
    """A bad image or a task that cannot be loaded fails its own answers alone."""
    decoded = list((_DECODERS.map if len(cases) > 1 else map)(_decode, cases))
    outcomes: dict[Place, Answer | Refusal] = {}
    by_backbone: defaultdict[str, dict[Place, Route]] = defaultdict(dict)
    for row, (case, pixels) in enumerate(zip(cases, decoded, strict=True)):
        for column, question in enumerate(case.questions):
            if isinstance(pixels, Refusal):
                outcomes[row, column] = pixels
            elif isinstance(question, Refusal):
                outcomes[row, column] = question
            else:
                by_backbone[question.candidates[0].card.backbone.fingerprint][row, column] = question
    tiles = {row: pixels for row, pixels in enumerate(decoded) if not isinstance(pixels, Refusal)}
    for routes in by_backbone.values():
        outcomes |= _Pass(cases, tiles, routes, loader).run()
    return [
        [_as_answer(case.name, outcomes[row, column]) for column in range(len(case.questions))]
        for row, case in enumerate(cases)
    ]


def _decode(case: Case) -> dict[int, Pixels] | Refusal:
    """The tile at each size that its questions need."""
    sizes = {q.candidates[0].card.backbone.image_size for q in case.questions if isinstance(q, Route)}
    try:
        image = open_image(case.image, case.name)
    except PathcampError as error:
        return Refusal("error", str(error))
    return {size: resize(image, size) for size in sizes}


class _Pass:
    """The routes of a batch that share one backbone."""

    def __init__(
        self, cases: Sequence[Case], tiles: dict[int, dict[int, Pixels]], routes: dict[Place, Route], loader: Loader
    ) -> None:
        self._cases, self._tiles, self._routes, self._loader = cases, tiles, routes, loader
        self._rows = {row: at for at, row in enumerate(dict.fromkeys(row for row, _ in routes))}
        self._outcomes: dict[Place, Answer | Refusal] = {}

    def run(self) -> dict[Place, Answer | Refusal]:
        asked = _by_version({place: route.candidates for place, route in self._routes.items()})
        pinned = asked[0][0].card.backbone
        try:
            encoder = self._loader.backbone(pinned).encoder
        except PathcampError as error:
            return dict.fromkeys(self._routes, Refusal("error", str(error)))
        pixels = torch.from_numpy(np.stack([self._tiles[row][pinned.image_size] for row in self._rows]))
        self._trunk = encoder.trunk(pixels, {encoder.trunk_depth(version.card.shape) for version, _ in asked})

        # Where the words leave several tasks open, their keys choose first.
        likenesses: defaultdict[Place, list[Likeness]] = defaultdict(list)
        open_routes = {place: route.candidates for place, route in self._routes.items() if len(route.candidates) > 1}
        for version, places in _by_version(open_routes):
            if task := self._task(version, places):
                for place, likeness in zip(places, _likenesses(version, task, self._output(task, places)), strict=True):
                    likenesses[place].append(likeness)
        chosen = {place: route.candidates for place, route in self._routes.items() if place not in open_routes}
        for place in open_routes.keys() - self._outcomes.keys():
            if winner := settle(likenesses[place]):
                chosen[place] = (winner.version,)
            else:
                tasks = list_tasks([each.version for each in sorted(likenesses[place], key=lambda x: -x.log_density)])
                detail = f"the words fit several tasks, and the image does not settle which: {tasks}"
                self._outcomes[place] = Refusal("ambiguous", detail)

        for version, places in _by_version(dict(sorted(chosen.items()))):
            if task := self._task(version, places):
                trunk = self._output(task, places)
                scored = zip(places, _likenesses(version, task, trunk), task.model(trunk).exp().tolist(), strict=True)
                for place, likeness, probabilities in scored:
                    name = self._cases[place[0]].name
                    self._outcomes[place] = _answer(name, self._routes[place].match, likeness, probabilities)
        return self._outcomes

    def _task(self, version: Version, places: list[Place]) -> LoadedTask | None:
        try:
            return self._loader.task(version)
        except PathcampError as error:
            self._outcomes |= dict.fromkeys(places, Refusal("error", str(error)))
            return None

    def _output(self, task: LoadedTask, places: list[Place]) -> TrunkOutput:
        return self._trunk[task.model.trunk_depth][[self._rows[row] for row, _ in places]]


def _by_version(candidates: dict[Place, tuple[Version, ...]]) -> list[tuple[Version, list[Place]]]:
    grouped: dict[str, tuple[Version, list[Place]]] = {}
    for place, versions in candidates.items():
        for version in versions:
            grouped.setdefault(str(version), (version, []))[1].append(place)
    return list(grouped.values())


def _likenesses(version: Version, task: LoadedTask, trunk: TrunkOutput) -> list[Likeness]:
    distances = task.key.distances(trunk.key_features)
    pairs = zip((distances <= task.key.threshold).tolist(), task.key.log_densities(distances).tolist(), strict=True)
    return [Likeness(version, familiar, log_density) for familiar, log_density in pairs]


def _answer(name: str, match: Match, likeness: Likeness, scores: list[float]) -> Answer:
    card = likeness.version.card
    probabilities = dict(zip(card.labels, scores, strict=True))
    unfamiliar = Answer(
        input=name,
        status="unfamiliar",
        task=card.name,
        version=likeness.version.number,
        match=match,
        prompt=card.prompt,
        probabilities=probabilities,
        detail=f"the image is unlike those that {card.name} was trained on",
    )
    if not likeness.familiar:
        return unfamiliar
    label = max(probabilities, key=probabilities.__getitem__)
    plausible = [
        c for c, p, least in zip(card.labels, scores, card.set_thresholds, strict=True) if p >= least or c == label
    ]
    answered = {"status": "answered", "label": label, "text": card.labels[label], "prediction_set": plausible}
    return unfamiliar.model_copy(update=answered | {"detail": None})


def _as_answer(name: str, outcome: Answer | Refusal) -> Answer:
    return outcome if isinstance(outcome, Answer) else Answer(input=name, status=outcome.status, detail=outcome.detail)
