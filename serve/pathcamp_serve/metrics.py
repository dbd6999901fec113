"""Prometheus metrics. No label ever holds a client's text."""

import time
from collections.abc import Collection, Sequence

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from starlette.routing import compile_path
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pathcamp.answers import Answer
from pathcamp_serve.messages import JobState, Reply, Report

_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
_TILES = (1, 2, 4, 8, 16, 32, 64, 128)


class Metrics:
    def __init__(self) -> None:
        own = self._registry = CollectorRegistry()
        self._requests = Counter("pathcamp_requests", "HTTP requests.", ["route", "code"], registry=own)
        self._seconds = Histogram("pathcamp_request_seconds", "Latency.", ["route"], buckets=_SECONDS, registry=own)
        self._batches = Histogram("pathcamp_batch_size", "Tiles in each batch.", buckets=_TILES, registry=own)
        self._answers = Counter("pathcamp_answers", "Answers and refusals.", ["task", "status"], registry=own)
        self._ended = Counter("pathcamp_jobs", "Slide jobs that ended.", ["state"], registry=own)
        self._unfinished = Gauge("pathcamp_unfinished_jobs", "Slide jobs, queued or running.", registry=own)
        self._replicas = Gauge("pathcamp_replicas", "Engine replicas that answer.", registry=own)
        self._problems = Gauge("pathcamp_problems", "What /healthz lists.", registry=own)
        self._adapters = Gauge("pathcamp_adapter_cache_bytes", "In the fullest replica.", registry=own)

    def count(self, replies: Sequence[Reply]) -> None:
        for reply in replies:
            if reply.batch_size:
                self._batches.observe(reply.batch_size)
            self.count_answers(reply.answers)

    def count_answers(self, answers: Sequence[Answer]) -> None:
        for answer in answers:
            self._answers.labels(answer.task or "", answer.status).inc()

    def job_started(self) -> None:
        self._unfinished.inc()

    def job_ended(self, state: JobState) -> None:
        self._unfinished.dec()
        self._ended.labels(state).inc()

    def render(self, reports: Sequence[Report]) -> bytes:
        self._replicas.set(len(reports))
        self._problems.set(len({problem for report in reports for problem in report.problems}))
        self._adapters.set(max((report.adapter_bytes for report in reports), default=0))
        return generate_latest(self._registry)

    def around(self, app: ASGIApp, routes: Collection[str]) -> ASGIApp:
        """Counts and times requests. Any path but the given routes counts as `other`."""
        patterns = {route: compile_path(route)[0] for route in routes}

        async def measured(scope: Scope, receive: Receive, send: Send) -> None:
            started = time.perf_counter()

            async def send_and_count(message: Message) -> None:
                if message["type"] == "http.response.start":
                    route = next((route for route, form in patterns.items() if form.match(scope["path"])), "other")
                    self._requests.labels(route, message["status"]).inc()
                    self._seconds.labels(route).observe(time.perf_counter() - started)
                await send(message)

            await app(scope, receive, send_and_count)

        return measured
