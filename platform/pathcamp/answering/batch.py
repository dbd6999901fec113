"""One batch of cases, of any kinds and for any tasks."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from pathcamp.answering.cases import Case, Outcome
from pathcamp.answering.tiles import answer_tiles
from pathcamp.answers import Answer
from pathcamp.inputs import kind_of
from pathcamp.loading import Loader
from pathcamp.progress import Progress, silent
from pathcamp.routing.router import Route


@torch.no_grad()
def answer_batch(cases: Sequence[Case], loader: Loader, progress: Progress = silent) -> list[list[Answer]]:
    """A bad input or a task that cannot be loaded fails its own answers alone."""
    outcomes: dict[int, list[Outcome]] = {}
    tiles: dict[int, Case] = {}
    for place, case in enumerate(cases):
        kind = kind_of(case.subject)
        narrowed = replace(case, questions=tuple(q.taking(kind) if isinstance(q, Route) else q for q in case.questions))
        if kind == "tiles":
            tiles[place] = narrowed
        else:
            from pathcamp.answering.slides import answer_slides

            outcomes[place] = answer_slides(narrowed, loader, progress)
    outcomes |= zip(tiles, answer_tiles(list(tiles.values()), loader), strict=True)
    return [[_as_answer(case.name, outcome) for outcome in outcomes[place]] for place, case in enumerate(cases)]


def _as_answer(name: str, outcome: Outcome) -> Answer:
    return outcome if isinstance(outcome, Answer) else Answer(input=name, status=outcome.status, detail=outcome.detail)
