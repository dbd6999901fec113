"""A backbone of a few kilobytes, and tasks that it learns in a second."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image

SIZE = 32
# Tasks differ in their overall colour, and classes in how dark they are.
COLOURS = {"lung": (220, 140, 180), "colon": (150, 120, 220), "breast": (200, 190, 120)}
PROMPTS = {
    "lung": "The cancer sub-type of this lung tissue is",
    "colon": "The cancer sub-type of this colon tissue is",
    "breast": "The cancer grade of this breast tissue is",
}
LABELS = {"pale": "benign tissue", "dark": "adenocarcinoma"}


def tile(organ="lung", label="pale", seed=0):
    random = np.random.default_rng([seed, list(COLOURS).index(organ), label == "dark"])
    pixels = np.multiply(COLOURS[organ], 0.6 if label == "dark" else 1) + random.normal(0, 12, (SIZE, SIZE, 3))
    return Image.fromarray((pixels + random.normal(0, 3, 3)).clip(0, 255).astype(np.uint8))


def write_tiles(folder, organ="lung", each=40):
    for label in LABELS:
        (folder / label).mkdir(parents=True, exist_ok=True)
        for seed in range(each):
            tile(organ, label, seed).save(folder / label / f"{seed}.png")
    return folder


def write_task(folder, backbone, organ="lung", **settings):
    """A task file named after the organ, with its tiles beside it."""
    write_tiles(folder / organ, organ)
    task = {
        "name": organ,
        "prompt": PROMPTS[organ],
        "backbone": backbone.model_dump(),
        "data": {"folder": organ},
        "labels": LABELS,
        "train": {"epochs": 3, "lr": 0.01, "views": 4, "batch_size": 16, "adapt_blocks": 2},
    } | settings
    path = folder / f"{task['name']}.yaml"
    path.write_text(yaml.safe_dump(task, sort_keys=False))
    return path


@pytest.fixture(scope="session")
def tiny_backbone(tmp_path_factory):
    return save_tiny_backbone(tmp_path_factory.mktemp("backbone"))


def save_tiny_backbone(folder):
    from benchmarks.shapes import save_phikon_plip

    small = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2}
    vision = small | {"num_hidden_layers": 4, "image_size": SIZE, "patch_size": 8}
    text = small | {"num_hidden_layers": 2, "vocab_size": 1000}
    return save_phikon_plip(folder, vision, text)


@dataclass(frozen=True)
class Lab:
    """A home where `lung`, `colon` and `breast` are live at version 1, and the folder of their task files and tiles."""

    home: Path
    tasks: Path


@pytest.fixture(scope="session")
def shared_lab(tmp_path_factory, tiny_backbone):
    """Not to be changed: see `lab`."""
    from pathcamp import load_task
    from pathcamp.settings import Settings
    from pathcamp_jobs.onboarding import onboard

    lab = Lab(tmp_path_factory.mktemp("home"), tmp_path_factory.mktemp("tasks"))
    for organ in COLOURS:
        task = load_task(write_task(lab.tasks, tiny_backbone, organ))
        assert onboard(task, local=True, settings=Settings(home=lab.home)).published
    return lab


@pytest.fixture
def lab(shared_lab, tmp_path):
    """A copy in this test's own `PATHCAMP_HOME`."""
    shutil.copytree(shared_lab.home, tmp_path / "home", ignore=shutil.ignore_patterns("cache"))
    return Lab(tmp_path / "home", shared_lab.tasks)
