"""What a task file can say."""

import os
import re
import unicodedata
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    PrivateAttr,
    Tag,
    ValidationInfo,
    field_validator,
    model_validator,
)

from pathcamp.backbones.catalogue import PRESETS, BackboneChoice
from pathcamp.errors import did_you_mean
from pathcamp.routing.wordings import Wording
from pathcamp.slides.tiling import Tiling
from pathcamp.values import TaskName, Value
from pathcamp.versions import MAX_LABELS, AdapterShape, Aggregator, Input

MAX_ALIASES = 100


def clean_id(text: str) -> str:
    """Ids and labels are text. Only spaces around it, and the `.0` that spreadsheets add to an integer, are dropped."""
    return re.sub(r"^(-?\d+)\.0$", r"\1", unicodedata.normalize("NFC", text.strip()))


def _beside_task_file(path: str, info: ValidationInfo) -> Path:
    if not isinstance(path, str | Path) or "://" in str(path):
        raise ValueError("must be a local path")
    folder: Path = info.context["folder"] if info.context else Path.cwd()
    return (folder / os.path.expanduser(str(path).replace("\\", "/"))).resolve()  # noqa: PTH111  # Path's raises


def _local_or_s3(location: str, info: ValidationInfo) -> str:
    return location if location.startswith("s3://") else str(_beside_task_file(location, info))


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _preset(name: str) -> str:
    if name not in PRESETS:
        raise ValueError(f"{name!r} is not one of {', '.join(PRESETS)}.{did_you_mean(name, PRESETS)}")
    return name


def _with_folders(choice: BackboneChoice, info: ValidationInfo) -> BackboneChoice:
    """Where a folder of that name lies beside the task file, or the name can only be a path, it is a folder."""
    folders = {role: _beside_task_file(getattr(choice, role), info) for role in ("encoder", "decoder")}
    return choice.model_copy(
        update={
            role: str(folder)
            for role, folder in folders.items()
            if folder.is_dir() or getattr(choice, role).startswith((".", "~"))
        }
    )


LocalPath = Annotated[Path, BeforeValidator(_beside_task_file)]
Label = Annotated[str, AfterValidator(clean_id)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
BackboneSetting = Annotated[
    Annotated[str, AfterValidator(_preset), Tag("")]
    | Annotated[BackboneChoice, AfterValidator(_with_folders), Tag(" ")],
    Discriminator(lambda value: "" if isinstance(value, str) else " "),
]


class Columns(Value):
    """A table's own names for its columns. One that is not set is found by its usual names; `null` ignores it."""

    path: str | None = None
    label: str | None = None
    group: str | None = None
    site: str | None = None
    split: str | None = None
    mpp: str | None = None
    regions: str | None = None


class Data(Value):
    table: LocalPath | None = None
    folder: LocalPath | None = None
    """Class folders; or, with a table, the folder that its paths start from."""
    columns: Columns = Columns()
    split_seed: Seed = 0
    split_by: Literal["patient", "site"] = "patient"
    """`site` sets any given split aside, and makes one that holds whole sites out."""
    leave_out: Annotated[tuple[Literal["unreadable", "leaks"], ...], BeforeValidator(_listed)] = ()
    """Faults whose tiles are left out and counted, where they would stop the job."""
    mpp: float | None = Field(default=None, gt=0)
    """Microns per pixel of the tiles: those given, or those to cut."""

    slides: Annotated[str, AfterValidator(_local_or_s3)] | None = None
    features: LocalPath | None = None
    extractor: str | None = Field(default=None, max_length=200)
    patients: LocalPath | None = None
    splits: LocalPath | None = None
    unit: Literal["slide", "patient"] | None = None

    annotations: LocalPath | None = None
    """A folder with a file of outlines for each of `slides`, from which a tile task takes its labels."""
    tiles_per_slide: int = Field(default=500, ge=1)
    no_crop: bool = False
    """The outlines count from the level-0 origin, as in a QuPath project imported with `--no-crop`."""

    @model_validator(mode="after")
    def _has_a_source(self) -> Self:
        if self.annotations and (not self.slides or "://" in self.slides):
            raise ValueError("`annotations` needs `slides`, as a local folder")
        if not self.annotations and (stray := {"tiles_per_slide", "no_crop"} & self.model_fields_set):
            raise ValueError(f"`{min(stray)}` needs `annotations`")
        if not (self.table or self.folder or self.annotations):
            raise ValueError("needs `folder` or `table`, or `slides` and `annotations`")
        if sum(map(bool, (self.folder, self.slides, self.features))) > 1:
            raise ValueError("takes one of `folder`, `slides` and `features`")
        return self


_OF_SLIDES = ("slides", "features", "extractor", "patients", "splits", "unit")
_PAPER = {"readouts": False, "projector": (1024, 4096, 2048), "schedule": "cosine", "balance": False}

# By recipe and input: what differs from the defaults of `Train`.
RECIPES: dict[tuple[str, str], dict[str, object]] = {
    ("default", "slides"): {"epochs": 15, "batch_size": 16, "patience": 8, "keep": "f1_and_auroc"},
    ("paper", "tiles"): _PAPER | {"adapt_blocks": "all", "lr": 1e-4, "epochs": 100, "batch_size": 256, "patience": 100},
    ("paper", "slides"): _PAPER
    | {"lr": 2e-4, "weight_decay": 0, "epochs": 200, "patience": 20, "keep": "f1_and_auroc"},
}


class Train(AdapterShape):
    recipe: Literal["default", "paper"] = "default"
    """A table of defaults for the other settings."""
    epochs: int = Field(default=8, ge=1, le=10_000)
    lr: float = Field(default=1e-3, gt=0, le=1)
    schedule: Literal["one_cycle", "cosine"] = "one_cycle"
    batch_size: int = Field(default=32, ge=1, le=4096)
    weight_decay: float = Field(default=0.01, ge=0)
    dropout: float = Field(default=0.1, ge=0, lt=1)
    views: int = Field(default=8, ge=1, le=64)
    balance: bool = True
    patience: int = Field(default=5, ge=1)
    keep: Literal["f1", "f1_and_auroc"] = "f1"
    """Which validation figure picks the epoch to keep."""
    aggregator: Aggregator = "abmil"
    seed: Seed = 0

    @property
    def shape(self) -> AdapterShape:
        return AdapterShape(**{name: getattr(self, name) for name in AdapterShape.model_fields})


class Scale(Value):
    workers: int = 1
    gpu: bool | Literal["auto"] = "auto"

    @field_validator("workers")
    @classmethod
    def _one_worker(cls, workers: int) -> int:
        if workers != 1:
            raise ValueError("this release trains on one worker")
        return workers


class Task(Value):
    name: TaskName
    prompt: Wording
    aliases: Annotated[tuple[Wording, ...], BeforeValidator(_listed)] = Field(default=(), max_length=MAX_ALIASES)
    routable: bool = True
    backbone: BackboneSetting = "phikon-plip"
    input: Input = "tiles"
    method: Literal["generative"] = "generative"
    data: Data
    labels: dict[Label, Wording] | None = Field(default=None, min_length=2, max_length=MAX_LABELS)
    benign: Annotated[tuple[Label, ...], BeforeValidator(_listed)] = ()
    ordinal: bool = False
    train: Train = Train()
    scale: Scale = Scale()

    _text: str = PrivateAttr(default="")

    def model_post_init(self, context: Any, /) -> None:
        self._text = context["text"] if context else ""

    @property
    def text(self) -> str:
        """The task file as it was written."""
        return self._text

    @property
    def tiling(self) -> Tiling:
        choice = PRESETS[self.backbone] if isinstance(self.backbone, str) else self.backbone
        return Tiling(pixels=choice.image_size, **{"mpp": self.data.mpp} if self.data.mpp else {})

    @model_validator(mode="before")
    @classmethod
    def _fill_from_recipe(cls, given: Any) -> Any:
        if not isinstance(given, dict) or not isinstance(train := given.get("train", {}), dict):
            return given
        recipe = str(train.get("recipe", "default")), str(given.get("input", "tiles"))
        return given | {"train": RECIPES.get(recipe, {}) | train}

    @field_validator("labels", mode="before")
    @classmethod
    def _distinct_labels(cls, labels: object) -> object:
        if isinstance(labels, dict) and len({clean_id(str(label)) for label in labels}) < len(labels):
            raise ValueError("names one label twice (0 and 0.0 are the same)")
        return labels

    @model_validator(mode="after")
    def _settings_agree(self) -> Self:
        if self.data.annotations and self.input != "tiles":
            raise ValueError("data.annotations makes a tile task, so it needs `input: tiles`")
        for key in _OF_SLIDES:
            if getattr(self.data, key) and self.input != "slides" and not (key == "slides" and self.data.annotations):
                raise ValueError(f"data.{key} needs `input: slides`")
        if "aggregator" in self.train.model_fields_set and self.input != "slides":
            raise ValueError("train.aggregator needs `input: slides`")
        if self.ordinal and not self.labels:
            raise ValueError("`ordinal` needs `labels`, in grade order")
        return self
