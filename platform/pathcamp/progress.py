"""How long work tells its caller where it is."""

from collections.abc import Callable
from typing import NamedTuple


class Step(NamedTuple):
    stage: str
    done: int
    total: int
    note: str = ""


Progress = Callable[[Step], None]


def silent(step: Step) -> None:
    pass
