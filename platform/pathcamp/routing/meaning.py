"""From a wording to the organs and topics that it names."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from pathcamp.routing.vocabulary import FILLER, MEANINGS, NEGATION, ORGANS, PARTS

NOT = "not"
_LONGEST_PHRASE = 4
_SPELLINGS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"[ao]e(?=..)", "e"),
        (r"(?<=...)our", "or"),
        (r"(?<=..[iy])s(?=e|ing|ation)", "z"),
        (r"(?<=...)ies$", "y"),
        (r"(?<=..[^siu])s$", ""),
        (r"(?<=...)(ing|ed|ly)$", ""),
        (r"(?<=...)e$", ""),
        (r"(?<=..)([glnt])\1$", r"\1"),
    )
]


@dataclass(frozen=True)
class Meaning:
    organs: frozenset[str]
    topics: frozenset[str]


def words_of(wording: str) -> list[str]:
    text = re.sub(r"n['\u2019]t\b", " not", unicodedata.normalize("NFKC", wording).casefold())
    return re.findall(r"\d+\.\d+|[^\W_]+|[+<>≤≥]", text)


def stem(word: str) -> str:
    """One form for a word's plural, tenses and British spelling."""
    for pattern, replacement in _SPELLINGS:
        word = pattern.sub(replacement, word)
    return word


def _entries() -> Iterator[tuple[str, tuple[str, ...]]]:
    parts = {part: phrases for organ in PARTS.values() for part, phrases in organ.items()}
    for meanings, phrases in {"": FILLER, NOT: NEGATION, **MEANINGS, **ORGANS, **parts}.items():
        for phrase in phrases.split(","):
            yield " ".join(phrase.split()), tuple(filter(None, meanings.split("+")))


KNOWN = dict(_entries())
ORGAN_OF = {organ: organ for organ in ORGANS} | {part: organ for organ, parts in PARTS.items() for part in parts}
BY_STEMS = {tuple(map(stem, phrase.split())): meanings for phrase, meanings in KNOWN.items()}


def meaning_of(wording: str, respell: Callable[[str], str] = str) -> Meaning:
    """`respell` may put another word in the place of one that is not in the vocabulary."""
    words = words_of(wording)
    stems = tuple(map(stem, words))
    found: set[str] = set()
    at = 0
    while at < len(words):
        lengths = range(min(_LONGEST_PHRASE, len(words) - at), 0, -1)
        length = next((n for n in lengths if stems[at : at + n] in BY_STEMS), 0)
        phrase = stems[at : at + length] or (stem(respell(words[at])),)
        # The exact word first: "infiltrated" and "infiltrating" share a stem.
        found.update(KNOWN.get(" ".join(words[at : at + length]), BY_STEMS.get(phrase, phrase)))
        at += length or 1
    return Meaning(frozenset(found & ORGAN_OF.keys()), frozenset(found - ORGAN_OF.keys()))
