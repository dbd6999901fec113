"""Drawn tiles in the colours of H&E, for the demo and for tests. They are not tissue."""

import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import yaml
from PIL import Image, ImageDraw, ImageFilter

SIZE = 112
_TILES = {"train": 32, "val": 24, "test": 12}


@dataclass(frozen=True)
class Look:
    """What the tiles of one class hold. Sizes are radii in pixels."""

    words: str
    nuclei: int
    nucleus_size: float
    openings: int = 0
    opening_size: float = 0
    lined: bool = False
    """The openings are glands, with a ring of nuclei."""


@dataclass(frozen=True)
class DrawnTask:
    name: str
    prompt: str
    stroma: tuple[int, int, int]
    classes: dict[str, Look]


DRAWN_TASKS = (
    DrawnTask(
        "drawn-colon",
        "The status of this colon tissue is",
        (232, 168, 200),
        {"benign": Look("benign tissue", 25, 1.8, 4, 14, True), "tumour": Look("adenocarcinoma", 110, 3.4, 2, 7, True)},
    ),
    DrawnTask(
        "drawn-breast",
        "The cancer grade of this breast tissue is",
        (240, 186, 206),
        {
            "grade_1": Look("grade 1", 30, 2.0),
            "grade_2": Look("grade 2", 65, 3.1),
            "grade_3": Look("grade 3", 90, 4.8),
        },
    ),
    DrawnTask(
        "drawn-lung",
        "The cancer sub-type of this lung tissue is",
        (222, 140, 176),
        {
            "benign": Look("benign tissue", 35, 1.7, 7, 19),
            "squamous": Look("squamous cell carcinoma", 70, 3.8, 2, 9),
        },
    ),
)


def draw_tile(look: Look, stroma: tuple[int, int, int], random: np.random.Generator) -> Image.Image:
    grain = Image.fromarray(random.integers(0, 256, (SIZE // 4, SIZE // 10), dtype=np.uint8)).resize((SIZE, SIZE))
    shade = (np.asarray(grain)[..., None] - 128.0) / 9 + random.normal(0, 5, 3)
    image = Image.fromarray((stroma + shade).clip(0, 255).astype(np.uint8))
    pen = ImageDraw.Draw(image)

    def blot(x: float, y: float, size: float, colour: tuple[int, int, int]) -> None:
        wide, high = size * random.uniform(0.8, 1.2, 2)
        fill = np.clip(np.add(colour, random.normal(0, 6)), 0, 255).astype(int)
        pen.ellipse((x - wide, y - high, x + wide, y + high), fill=tuple(fill))

    for x, y in random.uniform(0, SIZE, (random.poisson(look.nuclei), 2)):
        blot(x, y, look.nucleus_size, (96, 52, 140))
    for x, y in random.uniform(0, SIZE, (look.openings, 2)):
        blot(x, y, look.opening_size, (244, 238, 244))
        for angle in np.linspace(0, 2 * np.pi, 18 * look.lined, endpoint=False):
            ring = look.opening_size + 2
            blot(x + ring * np.cos(angle), y + ring * np.sin(angle), look.nucleus_size, (84, 44, 132))
    return image.filter(ImageFilter.GaussianBlur(0.6))


def write_drawn_task(task: DrawnTask, folder: Path) -> Path:
    """Writes the tiles in split folders, and returns their task file."""
    random = np.random.default_rng(zlib.crc32(task.name.encode()))
    for split, count in _TILES.items():
        for label, look in task.classes.items():
            (folder / task.name / split / label).mkdir(parents=True)
            for number in range(count):
                draw_tile(look, task.stroma, random).save(folder / task.name / split / label / f"{number:02}.png")
    settings = {
        "name": task.name,
        "prompt": task.prompt,
        "backbone": "small",
        "data": {"folder": task.name},
        "labels": {label: look.words for label, look in task.classes.items()},
        "train": {"epochs": 3, "views": 4},
    }
    path = folder / f"{task.name}.yaml"
    path.write_text(yaml.safe_dump(settings, sort_keys=False))
    return path
