"""Which files a task's `data` names, and what it says of each."""

import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from pathcamp.data.images import IMAGE_SUFFIXES, entries_of, files_under
from pathcamp.data.tables import Table, read_table
from pathcamp.errors import InputError, some_of
from pathcamp.lineage import Split
from pathcamp.task import Columns, Data, clean_id

SPLIT_NAMES: dict[str, Split] = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}

# For each role, its usual names in tiers. A column of an earlier tier wins; two in one tier are ambiguous.
USUAL_COLUMNS: dict[str, list[tuple[str, ...]]] = {
    "path": [("path", "file_path", "image_path", "tile_path"), ("file", "file_name", "image", "tile")],
    "label": [("label",), ("labels", "class", "diagnosis", "target", "category")],
    "group": [("group", "patient", "patient_id"), ("case", "case_id", "subject", "subject_id"), ("slide", "slide_id")],
    "site": [("site",), ("centre", "center", "hospital", "institution"), ("scanner",)],
    "split": [("split",), ("set", "subset", "partition")],
}


@dataclass(frozen=True, slots=True)
class Entry:
    path: Path
    label: str
    group: str | None = None
    site: str | None = None
    split: Split | None = None


@dataclass
class Listing:
    entries: list[Entry] = field(default_factory=list)
    classes: set[str] = field(default_factory=set)
    """Also those whose folder is empty."""
    left_out: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)

    def leave_out(self, reason: str, what: list[str]) -> None:
        if what:
            self.left_out[reason] += len(what)
            self.notes.append(f"left out {len(what)} ({reason}): {some_of(what, 3)}")


def list_data(data: Data) -> Listing:
    if data.table:
        return _from_table(data.table, data.folder or data.table.parent, data.columns)
    assert data.folder
    return _from_folders(data.folder)


def _from_folders(root: Path) -> Listing:
    listing, strays, others = Listing(), [], []
    folders = [entry for entry in entries_of(root) if entry.is_dir()]
    splits = {folder: SPLIT_NAMES[folder.name.lower()] for folder in folders if folder.name.lower() in SPLIT_NAMES}
    if splits and len(splits) < len(folders):
        odd = some_of(folder.name for folder in folders if folder not in splits)
        raise InputError(f"{root}: holds split folders and also {odd}. Keep either splits or classes at its top.")
    for parent in dict.fromkeys([root, *splits]):
        for child in entries_of(parent):
            if not child.is_dir():
                strays += [str(child)] if child.suffix.lower() in IMAGE_SUFFIXES else []
            elif child not in splits:
                label = clean_id(child.name)
                listing.classes.add(label)
                for path in files_under(child):
                    if path.suffix.lower() in IMAGE_SUFFIXES:
                        listing.entries.append(Entry(path, label, split=splits.get(parent)))
                    else:
                        others.append(str(path))
    if not listing.classes:
        raise InputError(f"{root}: no class folders. Put each class's images in a folder of its own, or use `table`.")
    listing.leave_out("in no class folder", strays)
    listing.leave_out("not an image", others)
    return listing


def _from_table(path: Path, root: Path, columns: Columns) -> Listing:
    table = read_table(path, [columns.path] if columns.path else [n for tier in USUAL_COLUMNS["path"] for n in tier])
    found = {role: index for role in USUAL_COLUMNS if (index := _column(table, role, columns)) is not None}
    for role in {"path", "label"} - found.keys():
        raise InputError(f"{path}: no {role} column among {some_of(table.header, 12)}. Set data.columns.{role}.")
    listing, unlabelled = Listing(), []
    listing.notes.append("columns: " + ", ".join(f"{role} is {table.header[at]!r}" for role, at in found.items()))
    for number, cells in table.rows:
        row = {role: cells[index] for role, index in found.items()}
        if not row["label"]:
            unlabelled.append(f"row {number}")
            continue
        for role in ("path", "group", "split"):
            if row.get(role) == "":
                way_out = "" if role == "path" else f", or set data.columns.{role} to null"
                raise InputError(f"{path}, row {number}: {table.header[found[role]]!r} is empty. Fill it in{way_out}.")
        if any("\n" in cell for cell in row.values()):
            raise InputError(f"{path}, row {number}: a cell runs over several lines. Is a quotation mark left open?")
        split = SPLIT_NAMES.get(row.get("split", "").lower())
        if "split" in row and split is None:
            raise InputError(f"{path}, row {number}: the split {row['split']!r} is not train, val or test")
        group, site = (clean_id(row.get(role, "")) or None for role in ("group", "site"))
        listing.entries.append(Entry(root / row["path"].replace("\\", "/"), clean_id(row["label"]), group, site, split))
    listing.classes = {entry.label for entry in listing.entries}
    listing.leave_out("no label", unlabelled)
    _refuse_measurements(listing, path)
    refuse_case_twins({entry.group for entry in listing.entries if entry.group}, f"{path}: the patients")
    return listing


def _column(table: Table, role: str, columns: Columns) -> int | None:
    named = getattr(columns, role)
    if named is None and role in columns.model_fields_set:
        return None
    for tier in [(named,)] if named else USUAL_COLUMNS[role]:
        found = sorted({index for name in tier for index in table.columns_named(name)})
        if len(found) > 1:
            titles = " and ".join(repr(table.header[index]) for index in found)
            raise InputError(f"{table.path}: {titles} could each be the {role} column. Set data.columns.{role}.")
        if found:
            return found[0]
    if named:
        raise InputError(f"{table.path}: no column {named!r} (data.columns.{role}) among {some_of(table.header, 12)}")
    return None


def refuse_case_twins(names: set[str], what: str) -> None:
    """`P1` and `p1` are most likely one, and taking them for two would split a patient or a class."""
    spellings: dict[str, str] = {}
    for name in sorted(names):
        if (twin := spellings.setdefault(name.casefold(), name)) != name:
            raise InputError(f"{what} {twin!r} and {name!r} differ only in case. Spell them alike, or rename one.")


def _refuse_measurements(listing: Listing, path: Path) -> None:
    """A few fractions can be grades, such as 1.5. Many, or nearly one for each row, are a measurement."""
    fractions = sorted(label for label in listing.classes if re.fullmatch(r"-?\d*[.,]\d+(e-?\d+)?", label))
    if len(fractions) > min(10, len(listing.entries) / 3):
        raise InputError(f"{path}: the labels are continuous numbers ({some_of(fractions, 3)}); bin them into classes")
