"""Embedding a cohort of slides, on Ray or in this process. Only the caller's process writes files."""

import os
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from pathcamp.errors import InputError, PathcampError
from pathcamp.progress import Progress, Step, silent
from pathcamp.settings import Compute
from pathcamp.slides.embedding import Attempt, SlideSource, attempt_slide
from pathcamp.slides.locations import absolute, shown
from pathcamp.slides.results import SlideResult, earlier_result, store_attempt
from pathcamp.slides.tiling import Tiling, feature_fingerprint
from pathcamp.versions import PinnedBackbone
from pathcamp_jobs.cluster import is_private, ray_cluster

_STAGE = "embedding slides"
_CPUS_FOR_A_WORKER = 4
_ATTEMPTS = 2
"""A worker can die because its node was taken away, or because the slide crashes a decoder."""

Finished = Generator[tuple[int, Attempt | InputError], None, None]


def embed(
    sources_and_paths: Iterable[tuple[SlideSource, Path]],
    pinned: PinnedBackbone,
    tiling: Tiling,
    *,
    local: bool,
    progress: Progress = silent,
    compute: Compute | None = None,
) -> Generator[SlideResult, None, None]:
    """One result for each slide, in order. Finished slides are kept; if all are, no model or Ray is started."""
    slides, fingerprint = list(sources_and_paths), feature_fingerprint(pinned, tiling)
    results: dict[int, SlideResult] = {}
    for at, (source, path) in enumerate(slides):
        progress(Step("looking for finished slides", at + 1, len(slides)))
        if result := earlier_result(source, path, fingerprint):
            results[at] = result
    waiting = {at: source for at, (source, _) in enumerate(slides) if at not in results}
    work = (pinned, tiling, compute or Compute.from_env())
    with closing((_here if local else _on_ray)(waiting, work, progress)) as finished:
        for turn in range(len(slides)):
            while turn not in results:
                at, attempt = next(finished)
                results[at] = store_attempt(*slides[at], attempt)
                progress(Step(_STAGE, len(waiting) - len(slides) + len(results), len(waiting)))
            yield results[turn]


class _Embedder:
    def __init__(self, pinned: PinnedBackbone, tiling: Tiling, compute: Compute, threads: int | None = None) -> None:
        self._pinned, self._tiling, self._compute, self._threads = pinned, tiling, compute, threads

    def load(self) -> None:
        import torch

        from pathcamp.backbones.backbone import Backbone
        from pathcamp.backbones.hardware import Hardware

        if self._threads:
            torch.set_num_threads(self._threads)
        self._backbone = Backbone(self._pinned, Hardware.choose(self._compute))

    def attempt(self, source: SlideSource, progress: Progress = silent) -> Attempt | InputError:
        try:
            return attempt_slide(source, self._backbone, self._tiling, progress)
        except InputError as error:
            return error
        except PathcampError:
            raise
        except Exception as error:  # one slide never ends the run, whatever it does to a library
            return InputError(shown(f"{source.location}: failed with {type(error).__name__}: {error}"))


def _here(
    waiting: dict[int, SlideSource], work: tuple[PinnedBackbone, Tiling, Compute], progress: Progress
) -> Finished:
    progress(Step("loading the backbone", 0, 1))
    embedder = _Embedder(*work)
    embedder.load()
    for done, (at, source) in enumerate(waiting.items()):

        def within_slide(step: Step, done: int = done) -> None:
            progress(Step(_STAGE, done, len(waiting), f"tile {step.done} of {step.total}"))

        yield at, embedder.attempt(source, within_slide)


def _on_ray(
    waiting: dict[int, SlideSource], work: tuple[PinnedBackbone, Tiling, Compute], progress: Progress
) -> Finished:
    progress(Step("starting Ray", 0, 1))
    with ray_cluster():
        import ray

        shares = list(_shares(work[2]))[: len(waiting)]
        queue = deque((at, 1) for at in waiting)
        workers: list[Any] = [None] * len(shares)
        # Each call in flight, with its worker and its slide and attempt; no slide while the backbone loads.
        running: dict[Any, tuple[int, tuple[int, int] | None]] = {}

        def start(slot: int) -> None:
            cpus, gpus = shares[slot]
            workers[slot] = ray.remote(num_cpus=cpus, num_gpus=gpus)(_Embedder).remote(*work, cpus)
            running[workers[slot].load.remote()] = slot, None

        try:
            for slot in range(len(shares)):
                start(slot)
            progress(Step(_STAGE, 0, len(waiting)))
            while True:
                (call,), _ = ray.wait(list(running))
                slot, slide = running.pop(call)
                try:
                    attempt = ray.get(call)
                except ray.exceptions.RayError as error:
                    if slide is None or isinstance(error, ray.exceptions.RayTaskError):
                        raise PathcampError(f"a Ray worker cannot embed slides: {_last_line(error)}") from error
                    ray.kill(workers[slot])
                    start(slot)
                    at, tries = slide
                    if tries < _ATTEMPTS:
                        queue.append((at, tries + 1))
                    else:
                        yield at, InputError(f"{waiting[at].location}: its worker died {tries} times while reading it")
                    continue
                if queue:
                    following = queue.popleft()
                    running[workers[slot].attempt.remote(_from_anywhere(waiting[following[0]]))] = slot, following
                else:
                    ray.kill(workers[slot])
                if slide:
                    yield slide[0], attempt
        finally:
            for worker in filter(None, workers):
                ray.kill(worker)


def _shares(compute: Compute) -> Iterator[tuple[int, int]]:
    """Each worker's CPUs and GPUs. On a shared cluster, half of each node's CPUs are left to what runs there."""
    import ray

    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
    with_gpu = [node for node in nodes if node.get("GPU") and compute.device != "cpu"]
    if not nodes or (compute.device == "cuda" and not with_gpu):
        raise PathcampError(f"Ray has no node with a {'GPU' if nodes else 'CPU'} to embed slides on")
    for node in with_gpu or nodes:
        cpus = max(1, int(node["CPU"]) // (1 if is_private() else 2))
        workers = min(int(node["GPU"]), cpus) if with_gpu else max(1, cpus // _CPUS_FOR_A_WORKER)
        yield from [(cpus // workers, int(bool(with_gpu)))] * workers


def _from_anywhere(source: SlideSource) -> SlideSource:
    """A worker has another working folder."""
    return replace(source, location=absolute(source.location), regions=source.regions and source.regions.absolute())


def _last_line(error: Exception) -> str:
    return str(error).strip().rpartition(os.linesep)[2]
