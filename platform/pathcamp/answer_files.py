"""Answers as CSV, Parquet or JSON Lines."""

import csv
import json
import uuid
from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path

from pathcamp.answers import Answer
from pathcamp.errors import InputError
from pathcamp.spreadsheets import as_text


def write_answers(answers: Iterable[Answer], path: Path) -> None:
    """By the file's suffix. The file appears whole or not at all."""
    write = _WRITERS.get(path.suffix.lower())
    if write is None:
        raise InputError(f"{path}: the name must end in {', '.join(_WRITERS)}")
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.touch()
        write(answers, draft)
        draft.replace(path)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from None
    finally:
        if draft.exists():
            draft.unlink()


def _json_lines(answers: Iterable[Answer], path: Path) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(answer.model_dump_json() + "\n" for answer in answers)


def _csv(answers: Iterable[Answer], path: Path) -> None:
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow([*Answer.model_fields, "probability"])
        for answer in answers:
            cells = [json.dumps(v, ensure_ascii=False) if isinstance(v, dict | list) else v for _, v in answer]
            writer.writerow([*(as_text(cell) if isinstance(cell, str) else cell for cell in cells), answer.probability])


def _parquet(answers: Iterable[Answer], path: Path) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    types = {
        "version": pa.int64(),
        "probabilities": pa.map_(pa.string(), pa.float64()),
        "prediction_set": pa.list_(pa.string()),
    }
    schema = pa.schema([(name, types.get(name, pa.string())) for name in Answer.model_fields])
    rows = (answer.model_dump() for answer in answers)
    with parquet.ParquetWriter(path, schema) as writer:
        while group := list(islice(rows, 10_000)):
            writer.write_table(pa.Table.from_pylist(group, schema))


_WRITERS: dict[str, Callable[[Iterable[Answer], Path], None]] = {
    ".csv": _csv,
    ".jsonl": _json_lines,
    ".parquet": _parquet,
}
