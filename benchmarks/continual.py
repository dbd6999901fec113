"""The five real tile tasks in a row, through the command line and Ray Train, with default settings.

Reports each task's test scores, whether any answer moved afterwards, and what the keys flag.
Needs `PATHCAMP_TEST_DATA`. The home that it fills is what the routing and serving benchmarks take.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from pathcamp import Engine, load_task
from pathcamp.data.check import check_data
from pathcamp.settings import Compute, Settings
from pathcamp_registry import Registry

SETS = ("pcam", "idc", "lung", "colon", "oral")


def task_file(name: str) -> Path:
    return Path(os.environ["PATHCAMP_TEST_DATA"], "tasks", f"{name}.yaml")


def tiles_of(name: str, split: str) -> list[Path]:
    return [tile.path for tile in check_data(load_task(task_file(name))).part(split)]


def not_tissue() -> list[np.ndarray]:
    """Flat colours, empty glass with sensor noise, and noise, at several sizes."""
    random, images = np.random.default_rng(1), []
    for size in (64, 128, 256, 700):
        shape = (size, size, 3)
        images += [np.full(shape, colour) for colour in (0, 120, 238, 255, (225, 160, 200))]
        images += [random.normal(242, 3, shape), random.normal(128, 50, shape), random.integers(0, 256, shape)]
        images.append(random.integers(0, 256, (size, size, 1)).repeat(3, axis=2))
    return [image.clip(0, 255).astype(np.uint8) for image in images]


def spread(answers: list, others: list) -> float:
    return max(
        abs(p - b.probabilities[c]) for a, b in zip(answers, others, strict=True) for c, p in a.probabilities.items()
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("home", type=Path, help="a new folder")
    home = parser.parse_args().home
    home.mkdir()
    os.environ["PATHCAMP_HOME"] = str(home)
    registry = Registry(Settings(home=home))
    engine, asked, hashes = Engine(registry), {}, set()

    print("| set | test tiles | macro F1 | accuracy | AUROC | unfamiliar | MB | seconds |\n" + "|---" * 8 + "|")
    for name in SETS:
        started = time.perf_counter()
        command = [Path(sys.executable).with_name("pathcamp"), "onboard", task_file(name), "--json"]
        result = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
        seconds, test = time.perf_counter() - started, result["metrics"]["test"]
        scores = " | ".join(f"{test[metric]:.3f}" for metric in ("macro_f1", "accuracy", "auroc"))
        rest = f"{test['unfamiliar']:.1%} | {result['bytes'] / 1e6:.1f} | {seconds:.0f}"
        print(f"| {name} | {test['count']} | {scores} | {rest} |", flush=True)
        card, tiles = registry.snapshot().live[result["task"]].card, tiles_of(name, "test")
        asked[card.prompt] = tiles, engine.predict(tiles, prompts=[card.prompt])
        hashes.add(engine.loader.backbone(card.backbone).state_hash())

    fresh = Engine(registry)
    moved = [prompt for prompt, (tiles, first) in asked.items() if fresh.predict(tiles, prompts=[prompt]) != first]
    hashes.add(fresh.loader.backbone(card.backbone).state_hash())
    answers = [answer for _, first in asked.values() for answer in first]
    odd = fresh.predict(not_tissue(), prompts=list(asked))
    print(
        f"\n{engine.loader.hardware.precision}; tasks whose answers moved: {len(moved)}; backbone hashes: {len(hashes)}"
    )
    print(f"own test tiles unfamiliar: {sum(a.status == 'unfamiliar' for a in answers)} of {len(answers)}")
    print(f"blank and noise unfamiliar: {sum(a.status == 'unfamiliar' for a in odd)} of {len(odd)}")
    for precision in ("fp32", "bf16"):
        engine, worst = Engine(registry, Compute(precision=precision)), 0.0
        for prompt, (tiles, _) in asked.items():
            alone = [engine.predict(tile, prompts=[prompt])[0] for tile in tiles[:48]]
            worst = max(worst, spread(alone, engine.predict(tiles[:48], prompts=[prompt])))
        print(f"{precision}: largest change of a probability between a batch and a tile alone: {worst:.1e}")


if __name__ == "__main__":
    main()
