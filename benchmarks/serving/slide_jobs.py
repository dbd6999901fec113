"""Tile latency with and without a slide job beside it, and what the tiles cost the job."""

import statistics
import time
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.built_slides import build_slide
from benchmarks.serving.command import serving
from benchmarks.serving.homes import add_slide_task
from benchmarks.serving.load import Ask, Exchange, median_ms, run, seconds_until
from pathcamp.settings import Settings
from pathcamp_registry import Registry

_SIDE = 16
_SLIDES = 256
"""The same one each time, so that the job outlasts the measurement."""


def measure(home: Path, asks: list[Ask], seconds: float) -> None:
    with Registry(Settings(home=home)) as registry:
        add_slide_task(registry, min(registry.snapshot().live), "whole", 0.5)
    stain = np.random.default_rng(0).normal((190, 110, 170), 25, (224, 224, 3)).clip(0, 255).astype(np.uint8)
    slide = build_slide(home / "slides/built.svs", [[None, *[Image.fromarray(stain)] * _SIDE, None]] * _SIDE)
    with serving(home, PATHCAMP_SLIDE_ROOTS=slide.parent) as server:
        run(server.port, asks, 1, 2)
        before = run(server.port, asks, 1, seconds)
        asked = {"slides": [{"location": str(slide)}] * _SLIDES, "tasks": ["whole"]}

        def start() -> str:
            return f"/v1/jobs/{server.http.post('/v1/jobs', json=asked).raise_for_status().json()['id']}"

        def tiles_done() -> int:
            job = server.http.get(path).json()
            if job["state"] not in ("queued", "running"):
                raise RuntimeError(f"The job ended early: {job}")
            return job["tiles_done"]

        path = start()
        print(f"From no slide replica to a job's first tiles: {seconds_until(tiles_done, 0.2):.1f} s")
        first = tiles_done()
        beside = run(server.port, asks, 1, seconds)
        second = tiles_done()
        time.sleep(seconds)
        third = tiles_done()
        server.http.delete(path)
        path = start()
        print(f"From cancelling it to the next job's first tiles: {seconds_until(tiles_done, 0.2):.1f} s\n")
    print("| | requests | median, ms | 90th percentile, ms | the job's tiles a second |\n|---|---|---|---|---|")
    print(f"| one tile client | {_latency(before)} | |")
    print(f"| one tile client and a job | {_latency(beside)} | {(second - first) / seconds:.1f} |")
    print(f"| a job | | | | {(third - second) / seconds:.1f} |")


def _latency(exchanges: list[Exchange]) -> str:
    slow = statistics.quantiles([each.ended - each.started for each in exchanges], n=10, method="inclusive")[-1]
    return f"{len(exchanges)} | {median_ms(exchanges):.0f} | {1e3 * slow:.0f}"
