"""What passes between clients, the ingress and the engine's replicas."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, NewType, Protocol

from pydantic import ConfigDict, Field

from pathcamp.answers import Answer, Encodable
from pathcamp.errors import PathcampError
from pathcamp.values import Value
from pathcamp.versions import Input

PATIENT = "patient"
"""The `input` of an answer about several files."""
Routed = NewType("Routed", bytes)
"""Questions with their versions fixed. One replica pickles them for another, so the ingress never loads torch."""
JobState = Literal["queued", "running", "done", "failed", "cancelled"]
# A constraint makes pydantic check that the text is valid Unicode.
Text = Annotated[str, Field(min_length=0)]


class Prediction(Value):
    answers: list[Answer] = Field(description="By file, then prompts, then tasks.")


class LiveTask(Value):
    task: str
    version: int
    input: Input = Field(description="`slides` takes a feature file, or a slide as a job.")
    prompt: str
    labels: list[str]
    texts: list[str] = Field(description="The words of each label, in the same order.")


class TaskList(Value):
    tasks: list[LiveTask]


class NamedSlide(Value):
    location: str = Field(max_length=4096, description="A full path on the server, or s3://BUCKET/KEY.")
    mpp: float | None = Field(default=None, gt=0, description="Microns per pixel, where the file does not say.")


class JobRequest(Value):
    # FastAPI warns about a body whose schema is built late.
    model_config = ConfigDict(defer_build=False)

    slides: tuple[NamedSlide, ...] = Field(min_length=1, description="Several are one patient's, and are joined.")
    prompts: tuple[Text, ...] = Field(default=(), description="Questions in words.")
    tasks: tuple[Text, ...] = Field(default=(), description="Tasks, as NAME or NAME@VERSION.")


class Job(Value):
    model_config = ConfigDict(json_schema_serialization_defaults_required=True)

    id: str
    state: JobState
    tiles_done: int = 0
    tiles_total: int = Field(default=0, description="Grows as each slide's tissue is found.")
    answers: list[Answer] | None = Field(default=None, description="Once it is done: by prompts, then tasks.")
    detail: Encodable | None = Field(default=None, description="Why it failed.")


class Health(Value):
    status: Literal["ok", "degraded", "down"] = Field(description="`degraded` still answers with what it has.")
    replicas: int = Field(description="Engine replicas that answered the check.")
    problems: list[str] | None = Field(description="Null where the server has a token and the request showed none.")


class Failure(Value):
    detail: Encodable


@dataclass(frozen=True)
class Upload:
    name: str
    content: bytes


@dataclass(frozen=True)
class Query:
    uploads: tuple[Upload, ...]
    prompts: tuple[str, ...]
    tasks: tuple[str, ...]
    joined: bool = False
    """The uploads are one patient's feature files."""


@dataclass(frozen=True)
class Reply:
    """For one upload, or for all that are joined."""

    answers: list[Answer]
    batch_size: int | None
    """Only the first reply of a batch has it, so that each batch is counted once."""


@dataclass(frozen=True)
class Report:
    """Of one replica."""

    problems: tuple[str, ...]
    adapter_bytes: int


@dataclass(frozen=True)
class Work:
    """A job, with its versions fixed."""

    slides: tuple[NamedSlide, ...]
    questions: Routed


@dataclass(frozen=True)
class Tiles:
    done: int
    total: int


@dataclass(frozen=True)
class Finished:
    answers: list[Answer]
    input_sha256: str | None
    """Only for the answer log, and only where the slides can be read."""


News = Tiles | Finished | Failure


class Unavailable(PathcampError):
    """The same request may succeed later."""


class Engines(Protocol):
    """The replicas, as the HTTP layer sees them. All but `reports` raise `Unavailable`."""

    async def predict(self, query: Query) -> list[Reply]: ...

    async def route(self, prompts: Sequence[str], tasks: Sequence[str]) -> Routed: ...

    def run(self, work: Work) -> AsyncIterator[News]:
        """Silent while the job is queued. Cancelling the wait cancels the job."""

    async def tasks(self) -> TaskList: ...

    async def reports(self) -> list[Report]:
        """From each replica that answers."""
