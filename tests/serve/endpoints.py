"""The endpoint's HTTP layer over an engine in this process, and tasks to change under it."""

import io
import socket
import threading
import time
from contextlib import contextmanager

import httpx
import pytest
import uvicorn

from benchmarks.serving.homes import add_twin
from pathcamp_registry import Registry
from pathcamp_registry.store import path_of
from pathcamp_serve.answerer import Answerer
from pathcamp_serve.api import build_api
from pathcamp_serve.settings import Configuration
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


def comparable(answers):
    """As JSON, with the tolerance that another batch needs."""
    found = [answer.model_dump() for answer in answers]
    return [a | {"probabilities": a["probabilities"] and pytest.approx(a["probabilities"], abs=1e-5)} for a in found]


def eventually(condition, seconds=120):
    """The deadline only ends a test that would otherwise hang."""
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return outcome


def add_opposite(registry):
    """`lung` with its labels swapped."""
    labels = dict(reversed(registry.snapshot().live["lung"].card.labels.items()))
    return add_twin(
        registry, "lung", name="opposite", prompt="The opposite finding in this lung tissue is", labels=labels
    )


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
