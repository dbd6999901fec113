"""The engine against the paper's pipeline, from JPEG bytes to answers, with Phikon's and PLIP's shapes.

Needs no network, database or Ray, and runs on a GPU where there is one.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
import transformers

from benchmarks.shapes import QUESTIONS, InMemory, random_tiles, save_phikon_plip, untrained_task
from benchmarks.stock import StockPipeline
from pathcamp.backbones import frozen
from pathcamp.backbones.backbone import Backbone
from pathcamp.backbones.hardware import Hardware
from pathcamp.backbones.pinning import pin
from pathcamp.engine import Engine
from pathcamp.settings import Compute

WORK = [
    ("one tile", 1, 1),
    ("batch of 8", 8, 1),
    ("batch of 32", 32, 1),
    ("8 tasks, one tile", 1, 8),
    ("8 tasks, 4 tiles", 4, 8),
]


def race(runners: list[Callable[[], object]], rounds: int) -> list[float]:
    """Median seconds. The runners take turns, so that a slow moment of the machine falls on all."""
    times = [[] for _ in runners]
    for _ in range(1 + rounds):
        for runner, own in zip(runners, times, strict=True):
            started = time.perf_counter()
            runner()
            own.append(time.perf_counter() - started)
    return [statistics.median(own[1:]) for own in times]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--precision", choices=["fp32", "bf16"], default="fp32")
    parser.add_argument("--torch-kernels", action="store_true", help="give up oneDNN, to show the design's own gain")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    transformers.logging.set_verbosity_error()
    frozen.ONEDNN &= not options.torch_kernels
    compute = Compute(precision=options.precision)
    hardware = Hardware.choose(compute)

    with tempfile.TemporaryDirectory() as folder:
        pinned = pin(save_phikon_plip(Path(folder)))
        backbone = Backbone(pinned, hardware)
        tasks = [untrained_task(backbone, name, *question) for name, question in QUESTIONS.items()]
        prompts = [card.prompt for card, _ in tasks]
        engine, stock = Engine(InMemory(tasks), compute), StockPipeline(pinned, prompts, hardware)
        assert {answer.status for answer in engine.predict(random_tiles(1), prompts)} == {"answered"}

        print(f"{hardware.device}, {hardware.precision}, {torch.get_num_threads()} threads")
        print(f"a task's file: {max(card.bytes for card, _ in tasks) / 1e6:.2f} MB\n")
        print("| work | stock, ms a tile | pathcamp | ratio |\n|---|---|---|---|")
        for name, tiles, questions in WORK:
            runners = [partial(rival.predict, random_tiles(tiles), prompts[:questions]) for rival in (stock, engine)]
            theirs, ours = race(runners, options.rounds * (3 if tiles * questions == 1 else 1))
            print(
                f"| {name} | {theirs / tiles * 1e3:.0f} | {ours / tiles * 1e3:.0f} | {theirs / ours:.1f} |", flush=True
            )


if __name__ == "__main__":
    main()
