"""Answers as CSV, Parquet or JSON Lines."""

import codecs
import csv
import json
from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from pathcamp.answers import Answer
from pathcamp.atomic import written_whole
from pathcamp.errors import InputError
from pathcamp.spreadsheets import as_text


def write_answers(answers: Iterable[Answer], path: Path) -> None:
    """By the file's suffix. The file appears whole or not at all."""
    write = _WRITERS.get(path.suffix.lower())
    if write is None:
        raise InputError(f"{path}: the name must end in {', '.join(_WRITERS)}")
    try:
        with written_whole(path) as file:
            write(answers, file)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from None


def _json_lines(answers: Iterable[Answer], file: BinaryIO) -> None:
    file.writelines(f"{answer.model_dump_json()}\n".encode() for answer in answers)


def _csv(answers: Iterable[Answer], file: BinaryIO) -> None:
    writer = csv.writer(codecs.getwriter("utf-8-sig")(file))
    writer.writerow([*Answer.model_fields, "probability"])
    for answer in answers:
        cells = [json.dumps(v, ensure_ascii=False) if isinstance(v, dict | list) else v for _, v in answer]
        writer.writerow([*map(as_text, cells), answer.probability])


def _parquet(answers: Iterable[Answer], file: BinaryIO) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    types = {
        "version": pa.int64(),
        "probabilities": pa.map_(pa.string(), pa.float64()),
        "prediction_set": pa.list_(pa.string()),
    }
    schema = pa.schema([(name, types.get(name, pa.string())) for name in Answer.model_fields])
    rows = (answer.model_dump() for answer in answers)
    with parquet.ParquetWriter(file, schema) as writer:
        while group := list(islice(rows, 10_000)):
            writer.write_table(pa.Table.from_pylist(group, schema))


_WRITERS: dict[str, Callable[[Iterable[Answer], BinaryIO], None]] = {
    ".csv": _csv,
    ".jsonl": _json_lines,
    ".parquet": _parquet,
}
