"""Slide tasks: scores on the real bags, slides built from real tiles, and the memory of a very large bag.

`bags` and `built` need `PATHCAMP_TEST_DATA`.
"""

import argparse
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
import yaml

from benchmarks.built_slides import build_slide
from benchmarks.continual import task_file
from pathcamp import Engine, load_task
from pathcamp.data.check import check_data
from pathcamp.methods.readers import AGGREGATORS
from pathcamp_jobs.onboarding import Onboarded, onboard
from pathcamp_registry import Registry

COHORTS = ("kidney-slides", "lung-slides")


def train(path: Path, *overrides: str) -> Onboarded:
    return onboard(load_task(path, overrides), local=True, publish=False)


def bags(folder: Path) -> None:
    rows = {"abmil, three seeds": [f"train.seed={seed}" for seed in range(3)]}
    rows |= {name: [f"train.aggregator={name}"] for name in AGGREGATORS if name != "abmil"}
    rows["abmil, sites held out"] = ["data.split_by=site"]
    print("| test AUROC | kidney | lung |\n|---|---|---|")
    for row, settings in rows.items():
        scores = [[train(task_file(name), each).metrics.test.auroc for each in settings] for name in COHORTS]
        cells = (f"{statistics.mean(s):.3f}" + f" ({min(s):.3f} to {max(s):.3f})" * (len(s) > 1) for s in scores)
        print(f"| {row} | {' | '.join(cells)} |", flush=True)

    engine = Engine(Registry())
    print("\n| test slides flagged unfamiliar | by the kidney task | by the lung task |\n|---|---|---|")
    for name in COHORTS:
        files = [sample.path for sample in check_data(load_task(task_file(name))).part("test")]
        flags = [[a.status == "unfamiliar" for a in engine.predict(files, tasks=[f"{task}@1"])] for task in COHORTS]
        print(f"| {name} | {' | '.join(f'{sum(each)} of {len(each)}' for each in flags)} |")


def built(folder: Path) -> None:
    """Each slide is 5 by 5 benign lung tiles, and a positive one has a patch of 2 by 2 adenocarcinoma tiles.

    Its tiles come from its own split of the tile set, so no source image is on both sides.
    """
    lung, chance, rows = check_data(load_task(task_file("lung"))), random.Random(0), []
    for split, patients in {"train": 30, "val": 10, "test": 14}.items():
        benign, tumour = ([s.path for s in lung.part(split) if s.label == label] for label in ("lung_n", "lung_aca"))
        for patient in range(patients):
            for slide in range(2):
                grid = [[None, *chance.sample(benign, 5), None] for _ in range(5)]
                if positive := patient % 2 == 1 and slide == 0:
                    top, left = chance.randrange(4), 1 + chance.randrange(4)
                    for down in (0, 1):
                        grid[top + down][left : left + 2] = chance.sample(tumour, 2)
                name = f"{split}{patient}-{slide}"
                build_slide(folder / "slides" / f"{name}.svs", [[None] * 7, *grid, [None] * 7], mpp=0.5, side=224)
                rows.append(f"{name},{split}{patient},{split},{int(positive)},{patient % 2}")
    (folder / "slides.csv").write_text("\n".join(["slide,patient,split,of_slide,of_patient", *rows]))
    task = {"name": "built", "prompt": "The status of this lung tissue is", "backbone": "small", "input": "slides"}
    task |= {"data": {"table": "slides.csv", "slides": "slides", "mpp": 1}, "labels": {0: "benign", 1: "tumor"}}
    (folder / "built.yaml").write_text(yaml.safe_dump(task))
    for unit in ("slide", "patient"):
        test = train(folder / "built.yaml", f"data.unit={unit}", f"data.columns.label=of_{unit}").metrics.test
        print(f"{unit} labels: test AUROC {test.auroc:.3f}, macro F1 {test.macro_f1:.3f}, of {test.count}", flush=True)


def memory(folder: Path) -> None:
    """The whole `pathcamp predict` process, on 100,000 tiles as wide as Phikon's."""
    for number in range(12):
        (folder / "bags" / str(number % 2)).mkdir(parents=True, exist_ok=True)
        torch.save(torch.randn(20, 768), folder / "bags" / str(number % 2) / f"{number}.pt")
    torch.save(torch.randn(100_000, 768), folder / "large.pt")
    task = {"name": "large", "prompt": "This slide is", "backbone": "small", "input": "slides", "train": {"epochs": 1}}
    (folder / "large.yaml").write_text(yaml.safe_dump(task | {"data": {"folder": "bags", "extractor": "random"}}))
    for name in AGGREGATORS:
        version = train(folder / "large.yaml", f"train.aggregator={name}").version
        command = [
            Path(sys.executable).with_name("pathcamp"),
            "predict",
            folder / "large.pt",
            "--task",
            f"large@{version}",
        ]
        started, process = time.perf_counter(), subprocess.Popen(command, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        print(f"{name}: {usage.ru_maxrss * 1024 / 1e9:.1f} GB, {time.perf_counter() - started:.0f} s", flush=True)


def main() -> None:
    parts = {part.__name__: part for part in (bags, built, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["PATHCAMP_HOME"] = str(Path(folder, "home"))
        parts[parser.parse_args().part](Path(folder))


if __name__ == "__main__":
    main()
