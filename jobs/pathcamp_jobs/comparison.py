"""Scoring a candidate against the live version, which is what the gate decides on."""

import numpy as np

from pathcamp.data.tileset import TileSet
from pathcamp.engine import Engine
from pathcamp.errors import PathcampError
from pathcamp.lineage import Comparison, Trained
from pathcamp.metrics import bootstrap, macro_f1
from pathcamp.settings import Compute
from pathcamp.versions import Version
from pathcamp_registry import Registry


def compare(trained: Trained, tiles: TileSet, live: Version, registry: Registry, compute: Compute) -> Comparison:
    """On the validation tiles that the live version has a label for and was not trained on."""
    val = tiles.part("val")
    seen = registry.trained_on(live, [tile.example for tile in val])
    places = [place for place, tile in enumerate(val) if not seen[place] and tile.label in live.card.labels]
    fair = [val[place] for place in places]
    if len({tile.label for tile in fair}) < 2:
        raise PathcampError("under two classes of validation tiles are left that it knows and was not trained on")

    # A label that only the live version has is simply wrong.
    labels = list(dict.fromkeys([*tiles.labels, *live.card.labels]))
    old = []
    for answer in Engine(registry, compute).stream([tile.path for tile in fair], tasks=[str(live)]):
        if answer.probabilities is None:
            raise PathcampError(answer.detail)
        old.append(labels.index(max(answer.probabilities, key=answer.probabilities.__getitem__)))
    truth, before = np.array(tiles.classes(fair)), np.array(old)
    after = np.array([labels.index(trained.val_labels[place]) for place in places])
    gain = bootstrap(
        lambda weights: macro_f1(truth, after, weights) - macro_f1(truth, before, weights),
        [tile.patient for tile in fair],
    )
    return Comparison(against=live.number, tiles=len(fair), macro_f1_gain=gain)
