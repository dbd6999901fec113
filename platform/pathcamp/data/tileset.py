"""A task's tiles, checked and split."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from pathcamp.lineage import SPLITS, DataSummary, Example, Split


@dataclass(frozen=True, slots=True)
class Tile:
    path: Path
    sha256: str
    label: str
    group: str | None
    site: str | None
    split: Split

    @property
    def patient(self) -> str:
        """What counts as independent in an interval: the patient, or failing that the tile."""
        return self.group or self.sha256

    @property
    def example(self) -> Example:
        return Example(self.sha256, self.label, self.split, self.group)


@dataclass(frozen=True)
class TileSet:
    tiles: tuple[Tile, ...]
    labels: dict[str, str]
    """Each value in the data and its words."""
    split_origin: str
    left_out: dict[str, int]
    notes: tuple[str, ...]
    """What the user should know. They name files and patients, so they are never stored."""
    faults: tuple[str, ...]
    """What stops a job."""

    def part(self, split: Split) -> list[Tile]:
        return [tile for tile in self.tiles if tile.split == split]

    def classes(self, tiles: list[Tile]) -> list[int]:
        """Each tile's place in `labels`."""
        places = {label: place for place, label in enumerate(self.labels)}
        return [places[tile.label] for tile in tiles]

    @property
    def summary(self) -> DataSummary:
        counts = Counter((tile.split, tile.label) for tile in self.tiles)
        patients = {split: len({tile.group for tile in self.part(split)} - {None}) for split in SPLITS}
        return DataSummary(
            tiles={split: {label: counts[split, label] for label in self.labels} for split in SPLITS},
            patients=patients if any(patients.values()) else None,
            split_origin=self.split_origin,
            left_out=self.left_out,
        )
