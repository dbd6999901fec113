"""Two versions, field by field."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

from pydantic import JsonValue

from pathcamp_registry.records import Record

# Long lists of numbers, which follow from the fields that are shown or have a picture of their own.
_CARD_OMITS = {"words_key", "prompt_tokens", "label_tokens", "set_thresholds"}
_LINEAGE_OMITS = {"task_file", "curve"}


@dataclass(frozen=True)
class Difference:
    field: str
    a: JsonValue
    b: JsonValue


def differences(a: Record, b: Record) -> list[Difference]:
    first, second = dict(_fields(a)), dict(_fields(b))
    pairs = (Difference(field, first.get(field), second.get(field)) for field in first | second)
    return [pair for pair in pairs if pair.a != pair.b]


def as_text(value: JsonValue) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, float):
        return f"{value:.6g}"
    return "none" if value is None else json.dumps(value, ensure_ascii=False)


def _fields(record: Record) -> Iterator[tuple[str, JsonValue]]:
    yield from flattened(record.card.model_dump(mode="json", exclude=_CARD_OMITS))
    yield "label_order", list(record.card.labels)
    yield "manifest", record.added.facts.manifest
    yield from flattened(record.lineage.model_dump(mode="json", exclude=_LINEAGE_OMITS))


def flattened(value: JsonValue, path: str = "") -> Iterator[tuple[str, JsonValue]]:
    """Nested mappings as dotted names and their values."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from flattened(inner, f"{path}.{key}" if path else key)
    else:
        yield path, value
