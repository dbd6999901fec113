"""A slide task's map: where it looks, and what each tile says for or against a class."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import product

import numpy as np
import torch
from torch import Tensor

from pathcamp.answering.cases import answer_of, likenesses
from pathcamp.answers import Answer
from pathcamp.engine import Engine
from pathcamp.loading import LoadedTask
from pathcamp.maps.cells import Cells, Floats
from pathcamp.maps.ground import Ground
from pathcamp.maps.plan import Request
from pathcamp.methods.readers import BagReader
from pathcamp.progress import Progress
from pathcamp.slides.embedding import embed_slide
from pathcamp.slides.grid import Grid
from pathcamp.versions import Version

_BAGS_AT_ONCE = 1024


@dataclass(frozen=True, eq=False)
class Layer:
    """The tiles of one grid, taken as one bag."""

    grid: Grid
    probabilities: Floats
    """(tiles, labels): the task's answer for a slide of that tile alone."""
    evidence: Floats
    """From -1 to 1: the probability of the class, less that of the likeliest other."""
    attention: Floats
    """As a percentile within the bag."""


@dataclass(frozen=True, eq=False)
class EvidenceMap:
    version: Version
    answer: Answer
    label: str
    """The class that the evidence is for."""
    tiles: Layer
    """The bag that gave the answer."""
    attention: Cells
    evidence: Cells
    unreadable_tiles: int


@torch.no_grad()
def map_evidence(
    ground: Ground, requests: Sequence[Request], overlap: int, engine: Engine, progress: Progress
) -> list[EvidenceMap]:
    """For requests of one backbone and tiling, which share their features. Only one grid's are held at a time."""
    tiling, backbone = requests[0].tiling, engine.loader.backbone(requests[0].version.card.backbone)
    tasks = [engine.loader.task(request.version) for request in requests]
    bag = embed_slide(ground.source, backbone, tiling, progress)
    assert bag.coords is not None and bag.tile_level0 and bag.quality
    grid, features = Grid(bag.coords, bag.tile_level0, tiling.pixels), torch.from_numpy(bag.features)
    unreadable = bag.quality.unreadable_tiles
    del bag

    answers, labels, layers = [], [], []
    for request, task in zip(requests, tasks, strict=True):
        (likeness,), scores = likenesses(request.version, task, [features]), task.model([features])[0].exp().tolist()
        answers.append(answer_of(ground.slide.location, "name", likeness, scores))
        labels.append(_shown_class(request, scores))
        layers.append([_layer(task, grid, features, labels[-1])])
    for shift in list(product(np.arange(overlap) / overlap, repeat=2))[1:]:
        grid, features = _embed(ground, ground.grid(tiling, shift), tasks[0], engine.batch_size, progress)
        for task, label, own in zip(tasks, labels, layers, strict=True):
            own += [_layer(task, grid, features, label)] if len(grid) else []
    return [
        EvidenceMap(
            version=request.version,
            answer=answer,
            label=list(request.version.card.labels)[label],
            tiles=own[0],
            attention=Cells.averaging([(layer.grid, layer.attention) for layer in own], overlap),
            evidence=Cells.averaging([(layer.grid, layer.evidence) for layer in own], overlap),
            unreadable_tiles=unreadable,
        )
        for request, answer, label, own in zip(requests, answers, labels, layers, strict=True)
    ]


def _shown_class(request: Request, scores: list[float]) -> int:
    """The likeliest class that is not benign, so that a benign slide's map is quiet. Of two classes, the second."""
    card = request.version.card
    labels = list(card.labels)
    if request.label is not None:
        return labels.index(request.label)
    if len(labels) == 2 and not card.benign:
        return 1
    return max(range(len(labels)), key=lambda place: (labels[place] not in card.benign, scores[place]))


def _layer(task: LoadedTask, grid: Grid, features: Tensor, label: int) -> Layer:
    alone = [task.model(part.split(1)).exp().cpu() for part in features.split(_BAGS_AT_ONCE)]
    probabilities = torch.cat(alone).double().numpy()
    evidence = probabilities[:, label] - np.delete(probabilities, label, axis=1).max(axis=1)
    assert isinstance(task.model.reader, BagReader)
    branches = task.model.reader.pool(features).attention.cpu().numpy()
    weights = branches[label if len(branches) > 1 else 0]
    below, up_to = np.searchsorted(ranked := np.sort(weights), weights), np.searchsorted(ranked, weights, "right")
    return Layer(grid, probabilities, evidence, 50 * (below + up_to) / len(weights))


def _embed(ground: Ground, grid: Grid, task: LoadedTask, batch: int, progress: Progress) -> tuple[Grid, Tensor]:
    encoder = task.backbone.encoder
    corners, features, taken = np.empty_like(grid.corners), torch.empty(len(grid), encoder.width), 0
    with closing(ground.tiles(grid, batch, progress)) as batches:
        for tiles in batches:
            if len(tiles.grid):
                rows = slice(taken, taken := taken + len(tiles.grid))
                corners[rows], features[rows] = tiles.grid.corners, encoder.embed(torch.from_numpy(tiles.pixels)).cpu()
    return Grid(corners[:taken], grid.side, grid.pixels), features[:taken]
