"""From a task file to a live version: check, train, compare, register, publish."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace

from pathcamp.backbones.pinning import pin
from pathcamp.data.check import check_data
from pathcamp.data.cohort import Cohort
from pathcamp.errors import InputError, PathcampError
from pathcamp.lineage import Metrics, Trained
from pathcamp.progress import Progress, Step, silent
from pathcamp.routing.wordings import normalise
from pathcamp.settings import Compute, Settings
from pathcamp.task import Task
from pathcamp.values import Value
from pathcamp.versions import Version
from pathcamp_jobs.cluster import ray_cluster
from pathcamp_jobs.training import TrainingJob
from pathcamp_registry import Refused, Registry
from pathcamp_registry.archive import write_archive


class Onboarded(Value):
    task: str
    version: int
    published: bool
    bytes: int
    metrics: Metrics
    left_out: dict[str, int]
    detail: str | None
    """Why publishing was refused."""


def onboard(
    task: Task,
    *,
    local: bool = False,
    publish: bool = True,
    settings: Settings | None = None,
    progress: Progress = silent,
) -> Onboarded:
    """Nothing is written to the registry until training has finished. `local` trains in this process, without Ray."""
    settings, compute = settings or Settings.from_env(), Compute.from_env()
    if task.scale.gpu != "auto":
        compute = compute.model_copy(update={"device": "cuda" if task.scale.gpu else "cpu"})
    cohort = check_data(task, progress)
    for note in cohort.notes:
        progress(Step.remark(note))
    if cohort.faults:
        raise InputError("\n".join(cohort.faults))
    job = TrainingJob(task, cohort, pin(task.backbone), settings.cache_budget, compute)

    with Registry(settings) as registry:
        registry.check_writable()
        _warn_of_taken_wordings(task, registry, progress)
        with nullcontext() if local else _ray(progress):
            if task.input == "slides" and not cohort.features:
                from pathcamp_jobs.slide_features import with_features

                cohort = with_features(job, settings.home / "features", local, progress)
                job = replace(job, cohort=cohort)
            trained = job.run(progress) if local else _on_ray(job, settings, progress)
        trained = _with_comparison(trained, cohort, registry, compute, progress)
        version, refusal = _register(trained, registry, settings), None
        try:
            if publish:
                registry.publish(task.name, version.number)
        except PathcampError as error:
            refusal = str(error)
    return Onboarded(
        task=task.name,
        version=version.number,
        published=publish and refusal is None,
        bytes=version.card.bytes,
        metrics=trained.lineage.metrics,
        left_out=cohort.left_out,
        detail=refusal,
    )


def _warn_of_taken_wordings(task: Task, registry: Registry, progress: Progress) -> None:
    wordings = frozenset(map(normalise, (task.prompt, *task.aliases)) if task.routable else ())
    try:
        registry.check_wordings(task.name, task.input, wordings)
    except Refused as refusal:
        progress(Step.remark(f"this version will stay a candidate: {refusal}"))


@contextmanager
def _ray(progress: Progress) -> Iterator[None]:
    progress(Step("starting Ray", 0, 1))
    with ray_cluster():
        progress(Step("starting Ray", 1, 1))
        yield


def _on_ray(job: TrainingJob, settings: Settings, progress: Progress) -> Trained:
    from pathcamp_jobs.ray_train import train_on_ray

    return train_on_ray(job, settings.runs, progress)


def _with_comparison(
    trained: Trained, cohort: Cohort, registry: Registry, compute: Compute, progress: Progress
) -> Trained:
    found: dict[str, object] = {}
    try:
        if live := registry.snapshot().live.get(trained.card.name):
            from pathcamp_jobs.comparison import compare

            found["parent"] = live.number
            progress(Step(f"comparing with {live}", 0, 1))
            found["comparison"] = compare(trained, cohort, live, registry, compute)
            progress(Step(f"comparing with {live}", 1, 1))
    except Exception as error:  # whatever went wrong, the trained version is worth keeping, and the gate holds it back
        progress(Step.remark(f"cannot compare with the live version: {error}"))
    return replace(trained, lineage=trained.lineage.model_copy(update=found))


def _register(trained: Trained, registry: Registry, settings: Settings) -> Version:
    try:
        return registry.register(trained)
    except PathcampError as error:
        card, out = (
            trained.card,
            settings.home / "unregistered" / f"{trained.card.name}-{trained.card.weights[:12]}.zip",
        )
        write_archive(f"{card.name}@0", card.model_dump_json(), trained.lineage.model_dump_json(), trained.weights, out)
        raise PathcampError(
            f"{error}\nThe trained task is kept. Add it later with: pathcamp registry import {out}"
        ) from None
