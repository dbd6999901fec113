"""Running a training job on Ray Train."""

import logging
import threading
import time
import uuid
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import fsspec
import ray
from ray.train import RunConfig, ScalingConfig, TrainingFailedError
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from pathcamp.errors import PathcampError
from pathcamp.lineage import Trained
from pathcamp.progress import Progress, Step
from pathcamp_jobs.cluster import is_private
from pathcamp_jobs.training import TrainingJob

_POLL_SECONDS = 0.25
_MOST_CPUS_ON_A_CLUSTER = 8


class _Mailbox:
    """Carries progress and the outcome from the worker to the driver, which may share no disk."""

    def __init__(self) -> None:
        self._letters: list[Step | Trained | PathcampError] = []

    def post(self, letter: Step | Trained | PathcampError) -> None:
        self._letters.append(letter)

    def collect(self) -> list[Step | Trained | PathcampError]:
        letters, self._letters = self._letters, []
        return letters


@dataclass(frozen=True)
class _Share:
    cpus: int
    gpu: bool


def train_on_ray(job: TrainingJob, runs: str, progress: Progress) -> Trained:
    """Needs a running Ray. Only the caller's process ever writes to the registry."""
    share = _share(job)
    mailbox: Any = ray.remote(num_cpus=0)(_Mailbox).remote()
    job_reference = ray.put(job)

    def work() -> None:
        import torch

        torch.set_num_threads(share.cpus)
        outcome: Trained | PathcampError
        try:
            outcome = ray.get(job_reference).run(mailbox.post.remote)
        except PathcampError as error:
            outcome = error
        ray.get(mailbox.post.remote(outcome))

    logging.getLogger("ray.train").setLevel(logging.ERROR)
    name = f"{job.task.name}-{uuid.uuid4().hex[:12]}"
    # One worker needs no process group, whose rendezvous port torch would open on every interface.
    trainer = DataParallelTrainer(
        work,
        scaling_config=ScalingConfig(num_workers=1, use_gpu=share.gpu, resources_per_worker={"CPU": share.cpus}),
        run_config=RunConfig(name=name, storage_path=runs),
    )
    finished: Future[object] = Future()

    def fit() -> None:
        try:
            finished.set_result(trainer.fit())
        except BaseException as error:
            finished.set_exception(error)

    # Off the main thread, Ray Train leaves Ctrl-C to us; its own handler would exit with status 0.
    threading.Thread(target=fit, daemon=True).start()
    try:
        return _follow(mailbox, finished, progress)
    finally:
        with suppress(OSError):
            filesystem, root = fsspec.url_to_fs(runs)
            filesystem.rm(f"{root}/{name}", recursive=True)


def _follow(mailbox: Any, finished: Future[object], progress: Progress) -> Trained:
    outcome: Trained | PathcampError | None = None
    ended = False
    try:
        while not ended:
            time.sleep(_POLL_SECONDS)
            ended = finished.done()
            for letter in ray.get(mailbox.collect.remote()):
                if isinstance(letter, Step):
                    progress(letter)
                else:
                    outcome = letter
        if outcome is None:
            finished.result()
    except (TrainingFailedError, ray.exceptions.RayError, OSError) as error:
        cause = "\n".join(str(error).strip().splitlines()[-3:])
        raise PathcampError(f"the Ray Train job failed, and nothing was stored: {cause}") from error
    if not isinstance(outcome, Trained):
        raise outcome or PathcampError("the Ray Train job ended without a result, and nothing was stored")
    return outcome


def _share(job: TrainingJob) -> _Share:
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    with_gpu = [node for node in nodes if node.get("GPU") and job.compute.device != "cpu"]
    if job.compute.device == "cuda" and not with_gpu:
        raise PathcampError("a GPU was asked for (PATHCAMP_DEVICE or scale.gpu), but Ray has no node with one")
    cpus = int(max(node.get("CPU", 0) for node in with_gpu or nodes))
    # On a shared cluster, half a node leaves room for what already runs there, such as the endpoint.
    return _Share(max(1, cpus if is_private() else min(cpus // 2, _MOST_CPUS_ON_A_CLUSTER)), bool(with_gpu))
