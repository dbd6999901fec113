"""What one replica does, with no Ray: an engine over the live tasks."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from PIL import Image

from pathcamp.answering.cases import Case
from pathcamp.engine import Engine
from pathcamp.routing.router import Route
from pathcamp.settings import Compute
from pathcamp.versions import Version
from pathcamp_registry import Registry
from pathcamp_serve.live_tasks import LiveTasks
from pathcamp_serve.messages import LiveTask, Query, Reply, Report, TaskList


class Answerer:
    """Starts with its backbones loaded, so that a new replica is never given requests that it would keep waiting."""

    def __init__(self, registry: Registry, compute: Compute) -> None:
        self.live = LiveTasks(registry, self._load, self._is_cold)
        self.engine = Engine(self.live, compute)
        # Always the same thread, since each thread that runs a model gets OpenMP threads of its own.
        self._models = ThreadPoolExecutor(1, "models")
        one_each = {version.card.backbone.fingerprint: version for version in self.live.snapshot().live.values()}
        for version in list(one_each.values())[: compute.max_backbones]:
            self._models.submit(self.live.warm, version).result()

    async def cases(self, query: Query) -> list[Case]:
        """All with the same versions, whichever batches they end up in."""
        questions = await asyncio.to_thread(self.engine.route, query.prompts, query.tasks)
        return [Case(upload.name, upload.content, questions) for upload in query.uploads]

    async def answer(self, cases: Sequence[Case]) -> list[Reply]:
        answers = await asyncio.wrap_future(self._models.submit(list, self.engine.answer(cases)))
        return [Reply(own, None if place else len(cases)) for place, own in enumerate(answers)]

    def tasks(self) -> TaskList:
        return TaskList(tasks=[_listed(version) for _, version in sorted(self.live.snapshot().live.items())])

    def report(self) -> Report:
        return Report(self.live.problems(), self.engine.loader.tasks.size)

    def _load(self, version: Version) -> None:
        was_cold = self._is_cold(version)
        self.engine.loader.task(version)
        if was_cold:
            # A backbone's first pass packs its weights and builds its kernels.
            blank = Case("blank", Image.new("RGB", (32, 32)), (Route((version,), "name"),))
            list(self.engine.answer([blank]))

    def _is_cold(self, version: Version) -> bool:
        loaded = (backbone.pinned.fingerprint for backbone in self.engine.loader.backbones.items())
        return version.card.backbone.fingerprint not in loaded


def _listed(version: Version) -> LiveTask:
    card = version.card
    labels, texts = list(card.labels), list(card.labels.values())
    return LiveTask(task=card.name, version=version.number, prompt=card.prompt, labels=labels, texts=texts)
