"""The endpoint's settings."""

from dataclasses import dataclass
from typing import Self

from pydantic import Field

from pathcamp.errors import InputError
from pathcamp.files import MB
from pathcamp.settings import Compute, Environment, Folder, Settings


class Scaling(Environment):
    """How many engine replicas run, and on what."""

    min_replicas: int = Field(default=1, ge=1)
    max_replicas: int = Field(default_factory=lambda given: max(2, given.get("min_replicas", 1)), ge=1)
    target_requests: int = Field(default=16, ge=1)
    """At once, for each replica. More adds replicas."""
    upscale_seconds: float = Field(default=10, ge=0)
    downscale_seconds: float = Field(default=120, ge=0)
    replica_cpus: int | None = Field(default=None, ge=1)
    replica_gpus: float | None = Field(default=None, ge=0, le=1)

    @property
    def replica_requests(self) -> int:
        """The most that a replica takes at once: a batch that runs and one that gathers."""
        return 2 * self.target_requests


class Limits(Environment):
    """All but the queue are for one request."""

    max_request_mb: float = Field(default=64, gt=0)
    max_megapixels: float = Field(default=100, gt=0)
    max_files: int = Field(default=256, ge=1)
    max_questions: int = Field(default=64, ge=1)
    max_queue: int = Field(default=128, ge=1)
    """Requests that wait for a replica to have room."""
    max_wait_seconds: float = Field(default=300, gt=0)

    @property
    def max_request_bytes(self) -> int:
        return int(self.max_request_mb * MB)


class Auditing(Environment):
    answer_log: Folder | None = None


@dataclass(frozen=True)
class Configuration:
    """All that the endpoint reads from its environment."""

    settings: Settings
    compute: Compute
    scaling: Scaling
    limits: Limits
    auditing: Auditing

    @classmethod
    def from_env(cls) -> Self:
        scaling = Scaling.from_env()
        if scaling.max_replicas < scaling.min_replicas:
            raise InputError("PATHCAMP_MAX_REPLICAS: must be at least PATHCAMP_MIN_REPLICAS")
        return cls(Settings.from_env(), Compute.from_env(), scaling, Limits.from_env(), Auditing.from_env())
