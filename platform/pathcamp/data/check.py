"""Finding what is wrong with a task's data before any training."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from pathcamp.data.images import MIN_SIDE, TooSmall, open_image, read_file
from pathcamp.data.listing import Entry, Listing, list_data, refuse_case_twins
from pathcamp.data.splits import SHARES, split_units, units_of
from pathcamp.data.tileset import Tile, TileSet
from pathcamp.errors import InputError, some_of
from pathcamp.lineage import SPLITS, Split
from pathcamp.progress import Progress, Step, silent
from pathcamp.task import Task
from pathcamp.versions import MAX_LABELS

_CHUNK = 256


def check_data(task: Task, progress: Progress = silent) -> TileSet:
    """Reads every file. What makes the data impossible to list is raised; the rest is in `faults` and `notes`."""
    listing = list_data(task.data)
    labels = _labels(task, listing)
    faults: list[str] = []

    def found(fault: str, reason: str, what: list[str]) -> None:
        if fault in task.data.leave_out:
            listing.leave_out(reason, what)
        elif what:
            lines = "".join(f"\n  {line}" for line in what[:5]) + (f"\n  and {len(what) - 5} more" * (len(what) > 5))
            faults.append(f"{len(what)} {reason}:{lines}\n  Mend that, or add `leave_out: [{fault}]` under `data`.")

    tiles, errors = _read(listing.entries, progress)
    listing.leave_out(f"under {MIN_SIDE} pixels", [str(error) for error in errors if isinstance(error, TooSmall)])
    found("unreadable", "unreadable", [str(error) for error in errors if not isinstance(error, TooSmall)])

    labels_of = _collect((tile.sha256, tile.label) for tile in tiles)
    conflicts = sorted((tile for tile in tiles if len(labels_of[tile.sha256]) > 1), key=lambda tile: tile.sha256)
    listing.leave_out("identical files with different labels", [str(tile.path) for tile in conflicts])
    tiles = [tile for tile in tiles if len(labels_of[tile.sha256]) == 1]

    leaks = dict(_leaks(tiles))
    found("leaks", "leaked across the split", list(leaks.values()))
    tiles, origin = _complete_split(
        [tile for tile in tiles if tile not in leaks], {entry.split for entry in listing.entries}, task.data.split_seed
    )

    distinct = {tile.sha256: tile for tile in reversed(tiles)}
    listing.leave_out("copies of another file", [str(t.path) for t in tiles if distinct[t.sha256] is not t])
    tiles = sorted(distinct.values(), key=lambda tile: tile.sha256)
    faults += _missing_classes(tiles, labels)
    notes = (*listing.notes, *_cautions(tiles))
    return TileSet(tuple(tiles), labels, origin, dict(listing.left_out), notes, tuple(faults))


def _labels(task: Task, listing: Listing) -> dict[str, str]:
    source = task.data.table or task.data.folder
    labels = task.labels or {label: label.replace("_", " ") for label in sorted(listing.classes)}
    if unknown := sorted(listing.classes - labels.keys()):
        raise InputError(f"{source}: has the classes {some_of(map(repr, unknown))}, which `labels` does not list")
    if not 2 <= len(labels) <= MAX_LABELS:
        raise InputError(f"{source}: a task needs 2 to {MAX_LABELS} classes, and this has {len(labels)}")
    if unknown := sorted(set(task.benign) - labels.keys()):
        raise InputError(f"benign: {some_of(map(repr, unknown))} is not among the labels {some_of(labels)}")
    if not task.labels:
        refuse_case_twins(listing.classes, f"{source}: the classes")
    return labels


def _read(entries: list[Entry], progress: Progress) -> tuple[list[Tile], list[InputError]]:
    def read(entry: Entry) -> Tile | InputError:
        try:
            content = read_file(entry.path)
            open_image(content, str(entry.path))
        except InputError as error:
            return error.with_traceback(None)
        sha256 = hashlib.sha256(content).hexdigest()
        return Tile(entry.path, sha256, entry.label, entry.group, entry.site, entry.split or "train")

    results: list[Tile | InputError] = []
    with ThreadPoolExecutor(4) as pool:
        for start in range(0, len(entries), _CHUNK):
            results += pool.map(read, entries[start : start + _CHUNK])
            progress(Step("checking", len(results), len(entries)))
    return [r for r in results if isinstance(r, Tile)], [r for r in results if isinstance(r, InputError)]


def _leaks(tiles: list[Tile]) -> Iterator[tuple[Tile, str]]:
    """Each tile whose bytes or patient are also in an earlier part: train before val before test."""
    first: dict[tuple[str, str | None], Tile] = {}
    for tile in sorted(tiles, key=lambda tile: SPLITS.index(tile.split)):
        twin = first.setdefault(("bytes", tile.sha256), tile)
        kin = first.setdefault(("group", tile.group), tile)
        if twin.split != tile.split:
            yield tile, f"{tile.path} in {tile.split} is the same file as {twin.path} in {twin.split}"
        elif tile.group is not None and kin.split != tile.split:
            yield tile, f"{tile.path} in {tile.split} is of patient {tile.group}, who is also in {kin.split}"


def _complete_split(tiles: list[Tile], given: set[Split | None], seed: int) -> tuple[list[Tile], str]:
    """Parts that the data does not give are cut from its training tiles."""
    shares = {split: share for split, share in SHARES.items() if split == "train" or split not in given}
    if len(shares) == 1:
        return tiles, "given"
    pool = [tile for tile in tiles if tile.split == "train"]
    units = units_of([tile.sha256 for tile in pool], [tile.group for tile in pool])
    chosen = split_units(units, [tile.label for tile in pool], shares, seed)
    made = [replace(tile, split=chosen[unit]) for tile, unit in zip(pool, units, strict=True)]
    how = f"by {'patient' if any(tile.group for tile in pool) else 'tile'}, seed {seed}"
    origin = f"made {how}" if len(shares) == len(SHARES) else f"given, with {list(shares)[1]} cut from train {how}"
    return made + [tile for tile in tiles if tile.split != "train"], origin


def _missing_classes(tiles: list[Tile], labels: dict[str, str]) -> Iterator[str]:
    parts = _collect((tile.label, tile.split) for tile in tiles)
    for label in labels:
        if not parts[label]:
            yield f"the class {label!r} is empty: it has no usable tiles"
        elif missing := [split for split in SPLITS if split not in parts[label]]:
            yield (
                f"the class {label!r} has no tiles in {' or '.join(missing)}. "
                "Each class needs its own patients (or tiles, where there are no patients) in train, val and test."
            )


def _cautions(tiles: list[Tile]) -> Iterator[str]:
    if not any(tile.group for tile in tiles):
        yield "no patient ids: if a patient's tiles lie on both sides of the split, every score is inflated"
    sited = [tile for tile in tiles if tile.site]
    totals, counts = Counter(tile.label for tile in sited), Counter((tile.site, tile.label) for tile in sited)
    if len(totals) > 1:
        # The balanced accuracy of always answering a site's most typical label.
        best = [max(counts[site, c] / totals[c] for c in totals) for site in {tile.site for tile in sited}]
        score, chance = sum(best) / len(totals), 1 / len(totals)
        if score - chance > (1 - chance) / 3:
            yield (
                f"the site alone predicts the label (balanced accuracy {score:.2f}, chance {chance:.2f}), "
                "which inflates every score. Give a split that holds whole sites out."
            )


def _collect(pairs: Iterable[tuple[str, str]]) -> defaultdict[str, set[str]]:
    collected = defaultdict(set)
    for key, value in pairs:
        collected[key].add(value)
    return collected
