"""The endpoint's HTTP layer over an engine in this process, and tasks to change under it."""

import io
import socket
import threading
import time
from contextlib import contextmanager
from dataclasses import replace

import httpx
import uvicorn

from pathcamp.versions import Card
from pathcamp_registry import Registry
from pathcamp_registry.store import digest, path_of
from pathcamp_serve.answerer import Answerer
from pathcamp_serve.api import build_api
from pathcamp_serve.settings import Configuration
from tests import made_up
from tests.tiny import tile


def png(organ="lung", label="pale", seed=0):
    file = io.BytesIO()
    tile(organ, label, seed).save(file, "PNG")
    return file.getvalue()


def post(http, *files, **form):
    """Each file is its bytes, or its name and bytes."""
    parts = [("file", each if isinstance(each, tuple) else ("tile.png", each)) for each in files or [png()]]
    return http.post("/v1/predict", files=parts, data=form)


def ask(http, *files, **form):
    response = post(http, *files, **form)
    assert response.status_code == 200, response.text
    return response.json()["answers"]


def eventually(condition, seconds=120):
    """The deadline only ends a test that would otherwise hang."""
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return outcome


def add_twin(registry, of="lung", *, publish=True, salt=None, **changes):
    """A new version with a live task's weights and other fields. A `salt` gives it a weights file of its own."""
    card = registry.snapshot().live[of].card
    weights = registry.read(card.weights)
    if salt:
        from safetensors.numpy import load, save

        weights = save(load(weights), metadata={"salt": salt})
        changes |= {"weights": digest(weights), "bytes": len(weights)}
    card = Card.model_validate(card.model_dump() | changes)
    version = registry.register(replace(made_up.trained(card.name, labels=card.labels), card=card, weights=weights))
    if publish:
        registry.publish(card.name, version.number, force=True, reason="a test")
    return version


def add_opposite(registry):
    """`lung` with its labels swapped."""
    labels = dict(reversed(registry.snapshot().live["lung"].card.labels.items()))
    return add_twin(registry, name="opposite", prompt="The opposite finding in this lung tissue is", labels=labels)


def weights_file(home, version):
    return home / "store" / path_of("weights", version.card.weights)


class InProcess:
    """`Engines` with one replica, and each request as one batch."""

    def __init__(self, answerer):
        self.answerer = answerer

    async def predict(self, query):
        return await self.answerer.answer(await self.answerer.cases(query))

    async def tasks(self):
        return self.answerer.tasks()

    async def reports(self):
        return [self.answerer.report()]


@contextmanager
def without_ray(engines=None):
    """An HTTP client of a real server on loopback, set up from the environment."""
    configuration = Configuration.from_env()
    with Registry(configuration.settings) as registry, socket.create_server(("127.0.0.1", 0)) as listener:
        answerer = Answerer(registry, configuration.compute)
        answerer.live.start()
        api = build_api(engines or InProcess(answerer), configuration)
        server = uvicorn.Server(uvicorn.Config(api, log_level="warning", lifespan="off", timeout_graceful_shutdown=1))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            with httpx.Client(base_url=f"http://127.0.0.1:{listener.getsockname()[1]}", trust_env=False) as http:
                yield http
        finally:
            server.should_exit = True
            thread.join()
            answerer.live.stop()
