"""Training on bags of frozen tile features."""

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

from pathcamp.data.cohort import Cohort, Sample
from pathcamp.data.origins import mismatch, origin_of
from pathcamp.errors import InputError
from pathcamp.lineage import Epoch, Split
from pathcamp.methods.aggregators.pooling import Ibmil
from pathcamp.methods.generative import Generative
from pathcamp.methods.readers import BagReader, join_bags
from pathcamp.progress import Progress, Step
from pathcamp.routing.bag_key import BagKey, k_means
from pathcamp.slides.features import read_bag
from pathcamp.task import Train
from pathcamp.training import loop
from pathcamp.versions import Bags

_MEMORY_BYTES = 2_000_000_000
"""Bags past this are read from their files each time."""
_SAMPLED_TILES = 50_000
_FEWEST_BAGS = 5
_TILES_AT_ONCE = 50_000


class BagCourse:
    def __init__(self, cohort: Cohort, bags: Bags, settings: Train) -> None:
        self._cohort, self.bags, self._settings = cohort, bags, settings
        self._kept: dict[str, Tensor] = {}
        self._room, self._largest = _MEMORY_BYTES, 1

    def train(
        self, build: Callable[[Bags | None], Generative], progress: Progress
    ) -> tuple[Generative, list[Epoch], BagKey]:
        tiles = self._sample_tiles(progress)

        def trained(bags: Bags, centres: Tensor | None = None) -> tuple[Generative, list[Epoch]]:
            model = build(bags)
            assert isinstance(model.reader, BagReader)
            model.reader.standardise.fit(tiles.mean(dim=0), tiles.std(dim=0).clamp(min=1e-5))
            if centres is not None:
                model.reader.aggregator.get_buffer("centres").copy_(centres)
            return model, loop.train(model, self._feed("train"), self._feed("val"), self._settings, progress)

        centres = None
        if self.bags.aggregator == "ibmil":
            centres = self._centres(trained(self.bags.model_copy(update={"aggregator": "abmil"}))[0])
        return *trained(self.bags, centres), BagKey.fit(tiles, self._settings.seed)

    def batches(self, split: Split) -> Iterator[list[Tensor]]:
        return ([self._bag(files)] for files in self._cohort.files(split))

    def _sample_tiles(self, progress: Progress) -> Tensor:
        """Up to an equal share from each training bag, so that large slides do not stand for the cohort."""
        units, sampled = self._cohort.files("train"), []
        for files in units:
            bag = self._bag(files)
            self._largest = max(self._largest, len(bag))
            sampled.append(bag[torch.randperm(len(bag))[: _SAMPLED_TILES // len(units) + 1]])
            progress(Step("reading features", len(sampled), len(units)))
        return torch.cat(sampled)

    @torch.no_grad()
    def _centres(self, first: Generative) -> Tensor:
        vectors = torch.cat([first.eval().reader(bags).cpu() for bags in self.batches("train")])
        centres = k_means(vectors, Ibmil.CENTRES, _FEWEST_BAGS, self._settings.seed)
        return centres[torch.arange(Ibmil.CENTRES) % len(centres)]

    def _feed(self, split: Split) -> loop.Feed[list[Tensor]]:
        units = self._cohort.files(split)

        def fetch(places: Sequence[int], round_: int) -> list[Tensor]:
            return [self._bag(units[place]) for place in places]

        classes = torch.tensor(self._cohort.classes(self._cohort.part(split)))
        return loop.Feed(classes, fetch, at_once=max(1, min(32, _TILES_AT_ONCE // self._largest)))

    def _bag(self, files: list[Sample]) -> Tensor:
        if (kept := self._kept.get(files[0].sha256)) is not None:
            return kept
        bags = [read_bag(file.path, file.location) for file in files]
        for file, bag in zip(files, bags, strict=True):
            if why := mismatch(self.bags.features, origin_of(bag)):
                raise InputError(f"{file.location}: {why}")
        features = join_bags([bag.features for bag in bags])
        if features.nbytes <= self._room:
            self._kept[files[0].sha256] = features
            self._room -= features.nbytes
        return features
