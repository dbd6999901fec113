"""Latency and memory with five live tasks, and with a thousand that each have a weights file of their own."""

import random
import shutil
from pathlib import Path

from benchmarks.serving.command import Server, serving
from benchmarks.serving.homes import add_twin
from benchmarks.serving.load import Ask, connect, load, median_ms, run, seconds_until, send
from pathcamp.files import MB
from pathcamp.settings import Compute, Settings
from pathcamp_registry import Registry

TASKS = 1000
_TURNS = 400


def measure(few: Path, asks: list[Ask]) -> None:
    many = Path(shutil.copytree(few, few.with_name("many")))
    everyone = _fill(many, asks)
    bound = Compute.from_env().adapter_cache_mb
    with serving(few) as small, serving(many) as large:
        assert len(large.http.get("/v1/tasks").json()["tasks"]) == TASKS
        for server in (small, large):
            run(server.port, asks, 4, 2)
        print(f"| live tasks | asked | median, ms | adapter cache, MB (bound: {bound:g}) | the replica's memory, MB |")
        print("|---|---|---|---|---|")
        _compare(small, asks, large, asks, "5")
        with load(large.port, everyone, 4) as exchanges:
            seconds_until(lambda: len(exchanges) >= TASKS, 0.1)
        _compare(small, asks, large, random.Random(0).choices(everyone, k=_TURNS), "all, at random")


def _fill(home: Path, asks: list[Ask]) -> list[Ask]:
    """One ask for each task."""
    with Registry(Settings(home=home)) as registry:
        names = {version.card.prompt: name for name, version in registry.snapshot().live.items()}
        everyone = asks[: len(names)]
        for number in range(len(names), TASKS):
            model, prompt = asks[number % len(asks)], f"The finding number {number} is"
            add_twin(registry, names[model.prompt], salt=prompt, name=f"task-{number}", prompt=prompt, aliases=())
            everyone.append(Ask(model.tile, prompt))
    return everyone


def _compare(small: Server, small_asks: list[Ask], large: Server, large_asks: list[Ask], asked: str) -> None:
    """One request at a time. The servers take turns, so that a slow moment of the machine falls on both."""
    with connect(small.port) as first, connect(large.port) as second:
        turns = [
            (send(first, small_asks[turn % len(small_asks)]), send(second, large_asks[turn % len(large_asks)]))
            for turn in range(_TURNS)
        ]
    assert all(exchange.answer["probabilities"] for pair in turns for exchange in pair)
    for server, row, exchanges in zip(
        (small, large), ("5 | 5", f"{TASKS} | {asked}"), zip(*turns, strict=True), strict=True
    ):
        cache, [replica] = server.metric("pathcamp_adapter_cache_bytes"), server.replicas()
        memory = replica.memory_info().rss
        print(f"| {row} | {median_ms(exchanges):.1f} | {cache / MB:.0f} | {memory / MB:.0f} |", flush=True)
