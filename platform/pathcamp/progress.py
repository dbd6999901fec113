"""How long work tells its caller where it is."""

from collections.abc import Callable
from typing import NamedTuple


class Step(NamedTuple):
    stage: str
    done: int
    total: int
    note: str = ""

    @staticmethod
    def remark(note: str) -> "Step":
        """Something to tell the user that belongs to no stage."""
        return Step("", 0, 0, note)


Progress = Callable[[Step], None]


def silent(step: Step) -> None:
    pass
