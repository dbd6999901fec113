"""What one replica does, with no Ray: an engine over the live tasks."""

import asyncio
import pickle
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from weakref import WeakSet

import torch
from PIL import Image

from pathcamp.answering.cases import Case
from pathcamp.backbones.backbone import Backbone
from pathcamp.engine import Engine
from pathcamp.inputs import Patient, kind_of
from pathcamp.routing.router import Route
from pathcamp.settings import Compute
from pathcamp.versions import Version
from pathcamp_registry import Registry
from pathcamp_serve.live_tasks import LiveTasks
from pathcamp_serve.messages import PATIENT, LiveTask, Query, Reply, Report, Routed, TaskList


class Answerer:
    """Starts with its backbones loaded, so that a new replica is never given requests that it would keep waiting."""

    def __init__(self, registry: Registry, compute: Compute, most_feature_bytes: int | None = None) -> None:
        self._most_feature_bytes = most_feature_bytes
        self._has_seen_a_tile = WeakSet[Backbone]()
        self.live = LiveTasks(registry, self._load, self._is_cold)
        self.engine = Engine(self.live, compute)
        # Always the same thread, since each thread that runs a model gets OpenMP threads of its own.
        self._models = ThreadPoolExecutor(1, "models")
        self._bags = ThreadPoolExecutor(1, "bags")
        tiles_last = sorted(self.live.snapshot().live.values(), key=lambda version: version.card.input == "tiles")
        one_each = {version.card.backbone.fingerprint: version for version in tiles_last}
        for version in list(one_each.values())[: compute.max_backbones]:
            self._models.submit(self.live.warm, version).result()

    async def route(self, prompts: Sequence[str], tasks: Sequence[str]) -> Routed:
        return Routed(pickle.dumps(await asyncio.to_thread(self.engine.route, prompts, tasks)))

    async def predict(self, query: Query, batched: Callable[[Case], Awaitable[Reply]]) -> list[Reply]:
        """Tiles go to `batched`, all with the same versions. Feature files have a thread of their own."""
        questions = await asyncio.to_thread(self.engine.route, query.prompts, query.tasks)
        most = self._most_feature_bytes
        if query.joined:
            patient = Patient(PATIENT, tuple(upload.content for upload in query.uploads))
            return [await self._answer_bag(Case(PATIENT, patient, questions, most))]
        cases = [Case(upload.name, upload.content, questions, most) for upload in query.uploads]
        return await asyncio.gather(
            *(batched(c) if kind_of(c.subject) == "tiles" else self._answer_bag(c) for c in cases)
        )

    async def answer(self, cases: Sequence[Case]) -> list[Reply]:
        answers = await asyncio.wrap_future(self._models.submit(list, self.engine.answer(cases)))
        return [Reply(own, None if place else len(cases)) for place, own in enumerate(answers)]

    def tasks(self) -> TaskList:
        return TaskList(tasks=[_listed(version) for _, version in sorted(self.live.snapshot().live.items())])

    def report(self) -> Report:
        return Report(self.live.problems(), self.engine.loader.tasks.size)

    async def _answer_bag(self, case: Case) -> Reply:
        return Reply(await asyncio.wrap_future(self._bags.submit(next, self.engine.answer([case]))), None)

    def _load(self, version: Version) -> None:
        """A backbone's first pass packs its weights and builds its kernels, which no request should wait for."""
        was_cold, task = self._is_cold(version), self.engine.loader.task(version)
        if bags := version.card.bags:
            if was_cold:
                with torch.no_grad():
                    task.model([torch.zeros(1, bags.features.width)])
        elif task.backbone not in self._has_seen_a_tile:
            blank = Case("blank", Image.new("RGB", (32, 32)), (Route((version,), "name"),))
            list(self.engine.answer([blank]))
            self._has_seen_a_tile.add(task.backbone)

    def _is_cold(self, version: Version) -> bool:
        loaded = (backbone.pinned.fingerprint for backbone in self.engine.loader.backbones.items())
        return version.card.backbone.fingerprint not in loaded


def _listed(version: Version) -> LiveTask:
    card = version.card
    labels, texts = list(card.labels), list(card.labels.values())
    return LiveTask(
        task=card.name, version=version.number, input=card.input, prompt=card.prompt, labels=labels, texts=texts
    )
