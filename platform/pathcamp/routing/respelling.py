"""Finding a known word for an unknown one: a slip of the keys, or a synonym by the sentence encoder."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from functools import cached_property

from torch import Tensor

from pathcamp.routing.meaning import BY_STEMS, KNOWN, stem, words_of
from pathcamp.routing.sentences import embed

_SAME_SPELLING = 0.88
_SAME_SENSE = 0.85


class Respeller:
    def __init__(self, wordings: Iterable[str]) -> None:
        """`wordings` are the live tasks' own, whose words count as known."""
        words = {word for wording in wordings for word in words_of(wording)} | {w for w in KNOWN if " " not in w}
        self._stems = set(map(stem, words))
        self._words = sorted(filter(_is_ordinary, words))
        # The encoder puts "kidney" close to "lung" and "carcinoid" to "carcinoma", so no organ or topic of the
        # vocabulary is reached by sense: only filler, and words that the tasks bring.
        self._senses = [word for word in self._words if not BY_STEMS.get((stem(word),))]

    @cached_property
    def _vectors(self) -> Tensor:
        return embed(self._senses)

    def __call__(self, word: str) -> str:
        if stem(word) in self._stems or not _is_ordinary(word):
            return word
        for near in get_close_matches(word, self._words, n=1, cutoff=_SAME_SPELLING):
            if not _differ_by_prefix(word, near):
                return near
        cosine, place = (self._vectors @ embed([word])[0]).max(dim=0)
        near = self._senses[int(place)]
        return near if cosine >= _SAME_SENSE and not _differ_by_prefix(word, near) else word


def _is_ordinary(word: str) -> bool:
    """Short words and those with digits are markers and grades, which must match exactly."""
    return re.fullmatch(r"[a-z]{5,}", word) is not None


def _differ_by_prefix(word: str, other: str) -> bool:
    """Hypo- and hyperplasia, typical and atypical, sarcoma and carcinoma: close in every way but meaning."""
    return word[-3:] == other[-3:] and word[:4] != other[:4]
