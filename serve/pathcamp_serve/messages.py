"""What passes between clients, the ingress and the engine's replicas."""

from dataclasses import dataclass
from typing import Literal, Protocol

from pydantic import Field

from pathcamp.answers import Answer
from pathcamp.errors import PathcampError
from pathcamp.values import Value


class Prediction(Value):
    answers: list[Answer] = Field(description="By file, then prompts, then tasks.")


class LiveTask(Value):
    task: str
    version: int
    prompt: str
    labels: list[str]
    texts: list[str] = Field(description="The words of each label, in the same order.")


class TaskList(Value):
    tasks: list[LiveTask]


class Health(Value):
    status: Literal["ok", "degraded", "down"] = Field(description="`degraded` still answers with what it has.")
    replicas: int = Field(description="Engine replicas that answered the check.")
    problems: list[str] | None = Field(description="Null where the server has a token and the request showed none.")


class Failure(Value):
    detail: str


@dataclass(frozen=True)
class Upload:
    name: str
    content: bytes


@dataclass(frozen=True)
class Query:
    uploads: tuple[Upload, ...]
    prompts: tuple[str, ...]
    tasks: tuple[str, ...]


@dataclass(frozen=True)
class Reply:
    """For one upload."""

    answers: list[Answer]
    batch_size: int | None
    """Only the first reply of a batch has it, so that each batch is counted once."""


@dataclass(frozen=True)
class Report:
    """Of one replica."""

    problems: tuple[str, ...]
    adapter_bytes: int


class Unavailable(PathcampError):
    """The same request may succeed later."""


class Engines(Protocol):
    """The replicas, as the HTTP layer sees them. `predict` and `tasks` raise `Unavailable`."""

    async def predict(self, query: Query) -> list[Reply]: ...

    async def tasks(self) -> TaskList: ...

    async def reports(self) -> list[Report]:
        """From each replica that answers."""
