"""From a question's words to the tasks that it may mean."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import torch
from torch import Tensor

from pathcamp.answers import Match, Status
from pathcamp.errors import some_of
from pathcamp.routing.coverage import Fit, Scope
from pathcamp.routing.guessing import Guesser
from pathcamp.routing.sentences import embed
from pathcamp.routing.wordings import MAX_PROMPT_CHARACTERS, normalise
from pathcamp.versions import Snapshot, Version

MAX_CANDIDATES = 16
"""Past this many tasks that fit the words, the image is not asked to choose."""


@dataclass(frozen=True)
class Route:
    """One version, or several for the image to choose among."""

    candidates: tuple[Version, ...]
    match: Match


@dataclass(frozen=True)
class Refusal:
    status: Status
    detail: str


def list_tasks(versions: list[Version]) -> str:
    return some_of(f'{version.card.name} ("{version.card.prompt}")' for version in versions)


class Router:
    """For one snapshot. A registered wording runs no model."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self._routable = [version for _, version in sorted(snapshot.live.items()) if version.card.routable]
        self._registered = {wording: version for version in self._routable for wording in version.card.wordings}
        self._infer = lru_cache(1024)(self._infer_afresh)

    def route(self, prompt: str) -> Route | Refusal:
        if len(prompt) > MAX_PROMPT_CHARACTERS:
            return Refusal("error", f"the question is longer than the limit of {MAX_PROMPT_CHARACTERS} characters")
        wording = normalise(prompt)
        if wording in self._registered:
            return Route((self._registered[wording],), "registered")
        if owner := self.snapshot.former_wordings.get(wording):
            change = "no longer has it" if owner in self.snapshot.live else "is retired"
            return Refusal("unknown_question", f"this wording was registered to the task {owner}, which {change}")
        if not self._routable:
            return Refusal("unknown_question", "no live task can be asked by prompt")
        return self._infer(prompt.encode(errors="replace").decode())

    def _infer_afresh(self, prompt: str) -> Route | Refusal:
        asked = self._guesser.meaning_of(prompt)
        fits = [scope.fit(asked) for scope in self._scopes]
        best = max(fits)
        if best == Fit.NONE:
            closeness = self._words_keys @ embed([prompt])[0]
            nearest = [self._routable[place] for place in closeness.argsort(descending=True)[:3].tolist()]
            return Refusal("unknown_question", f"no task answers this question. Nearest: {list_tasks(nearest)}")
        candidates = [version for version, fit in zip(self._routable, fits, strict=True) if fit == best]
        if len(candidates) > MAX_CANDIDATES or len({v.card.backbone.fingerprint for v in candidates}) > 1:
            return Refusal("ambiguous", f"the words fit several tasks: {list_tasks(candidates)}")
        return Route(tuple(candidates), "inferred")

    @cached_property
    def _scopes(self) -> list[Scope]:
        return [Scope.of(version.card) for version in self._routable]

    @cached_property
    def _guesser(self) -> Guesser:
        cards = [version.card for version in self._routable]
        return Guesser(text for card in cards for text in (card.prompt, *card.aliases, *card.labels.values()))

    @cached_property
    def _words_keys(self) -> Tensor:
        return torch.tensor([version.card.words_key for version in self._routable])
