"""Splitting tiles so that each patient stays on one side and every class is in every part."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from pathcamp.lineage import Split

SHARES: dict[Split, float] = {"train": 0.65, "val": 0.15, "test": 0.20}


def units_of(hashes: Sequence[str], groups: Sequence[str | None]) -> list[str]:
    """For each tile, a name that it shares with every tile tied to it by patient or by identical bytes."""
    parent: dict[str, str] = {}

    def root(name: str) -> str:
        while parent.setdefault(name, name) != name:
            parent[name] = parent[parent[name]]
            name = parent[name]
        return name

    for sha256, group in zip(hashes, groups, strict=True):
        if group is not None:
            first, second = sorted((root(f"group {group}"), root(f"tile {sha256}")))
            parent[second] = first
    return [root(f"tile {sha256}") for sha256 in hashes]


def split_units(
    units: Sequence[str], labels: Sequence[str], shares: Mapping[Split, float], seed: int
) -> dict[str, Split]:
    """Depends on the units' names and the seed, and not on the order of the tiles."""
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for unit, label in zip(units, labels, strict=True):
        counts[unit][label] += 1
    shuffled = sorted(counts, key=lambda unit: hashlib.sha256(f"{seed} {unit}".encode()).digest())
    totals, whole = Counter(labels), sum(shares.values())
    held: dict[Split, Counter[str]] = {split: Counter() for split in shares}
    chosen: dict[str, Split] = {}

    def place(unit: str, split: Split) -> None:
        chosen[unit] = split
        held[split] += counts[unit]

    def room(unit: str, split: Split) -> float:
        """The unfilled share of this part, over the unit's classes."""
        target = shares[split] / whole
        return sum(n * (1 - (held[split][c] + n / 2) / (totals[c] * target)) for c, n in sorted(counts[unit].items()))

    # Scarce classes first, so that the few units that hold them reach every part.
    holders = {label: [unit for unit in shuffled if label in counts[unit]] for label in sorted(totals)}
    for label in sorted(holders, key=lambda label: len(holders[label])):
        for split in shares:
            free = next((unit for unit in holders[label] if unit not in chosen), None)
            if free and not held[split][label]:
                place(free, split)
    for unit in shuffled:
        if unit not in chosen:
            place(unit, max(shares, key=lambda split: room(unit, split)))
    return chosen
