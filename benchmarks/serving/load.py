"""Clients that each send a request as soon as their last one is answered."""

import json
import statistics
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from itertools import count

_BOUNDARY = "pathcamp-benchmark"
_MOST_SECONDS = 240


@dataclass(frozen=True)
class Ask:
    tile: bytes
    prompt: str


@dataclass(frozen=True)
class Exchange:
    ask: Ask
    started: float
    ended: float
    code: int
    body: bytes

    @property
    def answer(self) -> dict:
        return json.loads(self.body)["answers"][0]


def connect(port: int) -> closing[HTTPConnection]:
    """The standard library's client takes the least processor time from the server beside it."""
    return closing(HTTPConnection("127.0.0.1", port, timeout=120))


def send(connection: HTTPConnection, ask: Ask, headers: Mapping[str, str] | None = None) -> Exchange:
    part = f"--{_BOUNDARY}\r\ncontent-disposition: form-data; name="
    head = f'{part}"prompt"\r\n\r\n{ask.prompt}\r\n{part}"file"; filename="tile"\r\n\r\n'
    body = head.encode() + ask.tile + f"\r\n--{_BOUNDARY}--\r\n".encode()
    kind = {"content-type": f"multipart/form-data; boundary={_BOUNDARY}"}
    started = time.perf_counter()
    connection.request("POST", "/v1/predict", body, {**kind, **(headers or {})})
    response = connection.getresponse()
    content = response.read()
    return Exchange(ask, started, time.perf_counter(), response.status, content)


@contextmanager
def load(
    port: int, asks: Sequence[Ask], clients: int, headers: Mapping[str, str] | None = None
) -> Iterator[list[Exchange]]:
    """For the length of the block, and never for long. The list grows as answers come."""
    exchanges, turns, done = [], count(), threading.Event()
    deadline = time.monotonic() + _MOST_SECONDS

    def client() -> None:
        with connect(port) as connection:
            while not done.is_set() and time.monotonic() < deadline:
                exchanges.append(send(connection, asks[next(turns) % len(asks)], headers))

    with ThreadPoolExecutor(clients) as pool:
        running = [pool.submit(client) for _ in range(clients)]
        try:
            yield exchanges
        finally:
            done.set()
    for each in running:
        each.result()


def run(port: int, asks: Sequence[Ask], clients: int, seconds: float) -> list[Exchange]:
    """Raises unless every request was answered, since refusals are fast."""
    with load(port, asks, clients) as exchanges:
        time.sleep(seconds)
    for exchange in exchanges:
        if exchange.code != 200 or not (exchange.answer.get("probabilities") or exchange.answer.get("text")):
            raise RuntimeError(f"{exchange.code}: {exchange.body}")
    return exchanges


def per_second(exchanges: Sequence[Exchange]) -> float:
    return len(exchanges) / (max(each.ended for each in exchanges) - min(each.started for each in exchanges))


def median_ms(exchanges: Sequence[Exchange]) -> float:
    return 1e3 * statistics.median(each.ended - each.started for each in exchanges)


def seconds_until(condition: Callable[[], object], pause: float = 0) -> float:
    started = time.perf_counter()
    while not condition():
        if time.perf_counter() - started > _MOST_SECONDS / 2:
            raise TimeoutError
        time.sleep(pause)
    return time.perf_counter() - started
