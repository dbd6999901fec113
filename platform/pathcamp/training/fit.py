"""Training one task, from its checked tiles to what the registry stores. No other task is read or written."""

import hashlib
import time
from collections.abc import Sequence

import numpy as np
import torch
from safetensors.torch import save
from torch import Tensor

from pathcamp import metrics
from pathcamp.backbones.backbone import Backbone
from pathcamp.backbones.encoder import READOUTS, TrunkOutput
from pathcamp.backbones.tokens import tokenise
from pathcamp.data.tileset import Tile, TileSet
from pathcamp.errors import PathcampError
from pathcamp.lineage import Lineage, Metrics, Scores, Trained
from pathcamp.methods.generative import Generative
from pathcamp.progress import Progress, Step, silent
from pathcamp.routing.image_key import ImageKey, Moments
from pathcamp.routing.sentences import words_key
from pathcamp.settings import DiskBudget
from pathcamp.task import Task
from pathcamp.training import loop
from pathcamp.training.cache import TrunkCache, View, pixels_of
from pathcamp.training.provenance import code_version, library_versions
from pathcamp.versions import Card

_BATCH = 32


def fit(task: Task, tiles: TileSet, backbone: Backbone, disk: DiskBudget, progress: Progress = silent) -> Trained:
    started, frozen = time.monotonic(), backbone.state_hash()
    tokens = tokenise(backbone.pinned.decoder, task.prompt, tiles.labels)
    words = words_key([task.prompt, *task.aliases])
    train, val, test = tiles.part("train"), tiles.part("val"), tiles.part("test")

    with torch.random.fork_rng([backbone.hardware.device] if backbone.hardware.device.type == "cuda" else []):
        torch.manual_seed(task.train.seed)
        model = Generative(backbone, task.train.shape, tokens.prompt, tokens.labels, task.train.dropout)
        views = [(tile, view) for tile in train for view in range(task.train.views)]
        all_views = views + [(tile, 0) for tile in val]
        cache = TrunkCache(backbone, model.trunk_depth, disk, all_views)
        moments = _readout_moments(cache, views, backbone.encoder.width, progress)
        model.standardise(torch.stack([m.mean for m in moments]), torch.stack([m.std for m in moments]))
        feeds = _feed(cache, tiles, train, task.train.views), _feed(cache, tiles, val, 1)
        curve = loop.train(model, *feeds, task.train, progress)

    val_probabilities, val_features = _answer(model, backbone, val, "scoring val", progress)
    key = ImageKey.fit(moments[-1], val_features)
    truth = np.array(tiles.classes(val))
    weights = save(
        {name: t.detach().cpu().contiguous() for name, t in (model.own_tensors() | key.own_tensors()).items()}
    )
    card = Card(
        **task.model_dump(include={"name", "prompt", "aliases", "routable", "input", "method"}),
        labels=tiles.labels,
        backbone=backbone.pinned,
        shape=task.train.shape,
        prompt_tokens=tokens.prompt,
        label_tokens=tokens.labels,
        set_thresholds=metrics.set_thresholds(truth, val_probabilities),
        words_key=words,
        weights=hashlib.sha256(weights).hexdigest(),
        bytes=len(weights),
    )

    def scores(part: list[Tile], probabilities: metrics.Floats, features: Tensor) -> Scores:
        unfamiliar = float((key.distances(features) > key.threshold).float().mean())
        benign = [list(tiles.labels).index(label) for label in task.benign]
        return metrics.score(np.array(tiles.classes(part)), probabilities, unfamiliar, benign, task.ordinal)

    # The card is final before any test tile is read.
    test_scores = scores(test, *_answer(model, backbone, test, "scoring test", progress))
    if backbone.state_hash() != frozen:
        raise PathcampError("the backbone changed during training, so nothing was stored. Please report this.")
    chosen = val_probabilities.argmax(axis=1)
    lineage = Lineage(
        task_file=task.text,
        settings=task.model_dump(mode="json"),
        seed=task.train.seed,
        code=code_version(),
        libraries=library_versions(),
        device=backbone.hardware.device.type,
        precision=backbone.hardware.precision,
        seconds=round(time.monotonic() - started, 1),
        data=tiles.summary,
        curve=tuple(curve),
        best_epoch=loop.best_epoch(curve),
        metrics=Metrics(val=scores(val, val_probabilities, val_features), test=test_scores),
        gain_over_chance=metrics.bootstrap(
            lambda weights: metrics.gain_over_chance(truth, chosen, weights), [tile.patient for tile in val]
        ),
    )
    examples, labels = tuple(tile.example for tile in tiles.tiles), list(tiles.labels)
    return Trained(card, lineage, weights, examples, tuple(labels[place] for place in chosen))


def _readout_moments(cache: TrunkCache, views: list[View], width: int, progress: Progress) -> list[Moments]:
    """This first pass over the views also fills the cache."""
    moments = [Moments(width) for _ in range(READOUTS)]
    for start in range(0, len(views), _BATCH):
        readouts = cache.get(views[start : start + _BATCH]).readouts
        for depth, features in zip(moments, readouts.unbind(dim=1), strict=True):
            depth.add(features)
        progress(Step("encoding", start + len(readouts), len(views)))
    return moments


def _feed(cache: TrunkCache, tiles: TileSet, part: list[Tile], views: int) -> loop.Feed[TrunkOutput]:
    def fetch(places: Sequence[int], round_: int) -> TrunkOutput:
        return cache.get([(part[place], (place + round_) % views) for place in places])

    return loop.Feed(torch.tensor(tiles.classes(part)), fetch)


@torch.no_grad()
def _answer(
    model: Generative, backbone: Backbone, tiles: list[Tile], stage: str, progress: Progress
) -> tuple[metrics.Floats, Tensor]:
    """Probabilities and key features, from the files as the engine would compute them."""
    model.eval()
    probabilities, features = [], []
    for start in range(0, len(tiles), _BATCH):
        pixels = np.stack([pixels_of(tile, backbone.pinned.image_size) for tile in tiles[start : start + _BATCH]])
        trunk = backbone.encoder.trunk(torch.from_numpy(pixels), [model.trunk_depth])[model.trunk_depth]
        probabilities.append(model(trunk).exp().cpu())
        features.append(trunk.key_features.cpu())
        progress(Step(stage, start + len(pixels), len(tiles)))
    return torch.cat(probabilities).numpy(), torch.cat(features)
