"""Small slides with a known tumour, their outlines, and a home in which tasks have learnt from both."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
import shapely
import yaml

from benchmarks.built_slides import mosaic, write_slide
from benchmarks.outlined_slides import write_outlines
from tests.tiny import PROMPTS, SIZE, tile

MPP = 2.0
TISSUE = shapely.box(SIZE, SIZE, 7 * SIZE, 7 * SIZE)


def section(seed, tumour=True):
    """Six tiles by six inside a margin of glass, and the outline of its tumour of three by two."""
    left, top = 1 + seed % 4, 1 + seed % 5
    outline = shapely.box(left * SIZE, top * SIZE, (left + 3) * SIZE, (top + 2) * SIZE) if tumour else shapely.Polygon()

    def cell(row, column):
        centre = shapely.Point((column + 0.5) * SIZE, (row + 0.5) * SIZE)
        label = "dark" if outline.contains(centre) else "pale"
        return tile("lung", label, seed * 100 + row * 8 + column) if TISSUE.contains(centre) else None

    return mosaic([[cell(row, column) for column in range(8)] for row in range(8)]), outline


def write_section(path, image):
    return write_slide(path, image, MPP, downsamples=(1,), stored=64, quality=95)


def write_cohort(folder, backbone, slides=24):
    """Even slides have a tumour. Each patient has two slides. Gives the task file that learns from the outlines."""
    rows = ["slide,patient,label,part"]
    for number in range(slides):
        image, tumour = section(number, number % 2 == 0)
        write_section(folder / f"slides/S{number}.svs", image)
        write_outlines(folder / f"outlines/S{number}.geojson", {"Benign": TISSUE - tumour, "Tumor": tumour})
        label, part = ("Tumor", "Benign")[number % 2], ("train", "val", "test")[number // 10]
        rows.append(f"S{number},P{number // 2},{label},{part}")
    (folder / "slides.csv").write_text("\n".join(rows))
    task = {
        "name": "outlined",
        "prompt": PROMPTS["lung"],
        "backbone": backbone.model_dump(),
        "data": {"table": "slides.csv", "slides": "slides", "annotations": "outlines", "mpp": MPP},
        "labels": {"Benign": "benign tissue", "Tumor": "adenocarcinoma"},
        "benign": ["Benign"],
        "train": {"epochs": 3, "lr": 0.01, "views": 2, "batch_size": 16},
    }
    (folder / "outlined.yaml").write_text(yaml.safe_dump(task))
    return folder / "outlined.yaml"


@dataclass(frozen=True)
class Studio:
    home: Path
    task_file: Path


@pytest.fixture(scope="session")
def shared_studio(tmp_path_factory, tiny_backbone):
    """The tile task `outlined` and the slide task `labelled` are live."""
    from pathcamp import load_task
    from pathcamp.settings import Settings
    from pathcamp_jobs.onboarding import onboard

    studio = Studio(tmp_path_factory.mktemp("home"), write_cohort(tmp_path_factory.mktemp("cohort"), tiny_backbone))
    # The gate wants more patients in validation than a made split would give it.
    parts = ["data.columns={split: part, group: null}"]
    of_slides = ["name=labelled", "input=slides", "data.annotations=null", "train.epochs=20", "train.lr=0.003"]
    for overrides in ([*parts, "data.tiles_per_slide=12"], [*parts, *of_slides, "train.batch_size=4"]):
        assert onboard(
            load_task(studio.task_file, overrides), local=True, settings=Settings(home=studio.home)
        ).published
    return studio


@pytest.fixture
def studio(shared_studio, tmp_path):
    """With a copy of its home as this test's `PATHCAMP_HOME`."""
    shutil.copytree(shared_studio.home, tmp_path / "home", ignore=shutil.ignore_patterns("cache", "features"))
    return shared_studio
