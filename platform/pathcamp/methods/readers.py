"""What a task makes of its input before the projector: one vector for each tile, or for each bag."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from pathcamp.backbones.encoder import READOUTS, Encoder, TrunkOutput
from pathcamp.backbones.lora import AdaptedBlocks
from pathcamp.methods.aggregators.pooling import Abmil, Aggregator, Clam, Ibmil, Pooled
from pathcamp.methods.aggregators.transmil import Transmil
from pathcamp.versions import AdapterShape

AGGREGATORS: dict[str, Callable[[int, int], Aggregator]] = {
    "abmil": Abmil,
    "clam": Clam,
    "transmil": Transmil,
    "ibmil": Ibmil,
}

AddLoss = Callable[[Tensor, Tensor], Tensor]
"""From each example's loss and class to its whole loss."""


class Standardiser(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("std", torch.ones(shape))

    def forward(self, features: Tensor) -> Tensor:
        return (features - self.mean) / self.std

    def fit(self, mean: Tensor, std: Tensor) -> None:
        self.mean.copy_(mean[: len(self.mean)])
        self.std.copy_(std[: len(self.std)])


class TileReader(nn.Module):
    """The class token after the task's own top blocks, and the trunk's readouts."""

    def __init__(self, encoder: Encoder, shape: AdapterShape, dropout: float = 0) -> None:
        super().__init__()
        # A bound method, so that the encoder does not become a part of this module.
        self._encode = encoder.top
        self.top_blocks = AdaptedBlocks(encoder.blocks, encoder.trunk_depth(shape), encoder.family, shape, dropout)
        self._readouts = READOUTS if shape.readouts else 0
        self.standardise = Standardiser(self._readouts, encoder.width)
        self.outputs = encoder.width * (1 + self._readouts)

    def forward(self, trunk: TrunkOutput) -> tuple[Tensor, AddLoss]:
        readouts = self.standardise(trunk.readouts[:, : self._readouts]).flatten(1)
        return torch.cat([self._encode(self.top_blocks, trunk.tokens), readouts], dim=1), lambda losses, _: losses

    def own_tensors(self) -> dict[str, Tensor]:
        lora = {f"encoder.{name}": weight for name, weight in self.top_blocks.lora_weights().items()}
        return lora | dict(self.standardise.named_buffers("readout"))


class BagReader(nn.Module):
    """An aggregator over frozen tile features."""

    def __init__(self, aggregator: str, width: int, labels: int) -> None:
        super().__init__()
        self.standardise = Standardiser(width)
        self.aggregator = AGGREGATORS[aggregator](width, labels)
        self.outputs = self.aggregator.outputs

    def forward(self, bags: Sequence[Tensor]) -> tuple[Tensor, AddLoss]:
        pooled = [self.aggregator(self.standardise(bag.to(self.standardise.mean.device))) for bag in bags]

        def add_loss(losses: Tensor, classes: Tensor) -> Tensor:
            return torch.stack(list(map(self.aggregator.loss, losses, pooled, classes.tolist())))

        return torch.stack([each.vector for each in pooled]), add_loss

    def attention(self, bag: Tensor) -> Tensor:
        """(branches, tiles)"""
        pooled: Pooled = self.aggregator(self.standardise(bag.to(self.standardise.mean.device)))
        return pooled.attention

    def own_tensors(self) -> dict[str, Tensor]:
        aggregator = self.aggregator.state_dict(prefix="aggregator.", keep_vars=True)
        return aggregator | dict(self.standardise.named_buffers("readout"))


def join_bags(slides: Sequence[NDArray[np.float32]]) -> Tensor:
    """A patient's bag, the same in whatever order the slides are listed: TransMIL heeds the order of tiles."""
    if len(slides) == 1:
        return torch.from_numpy(slides[0])
    return torch.from_numpy(np.concatenate(sorted(slides, key=lambda slide: (len(slide), float(slide.sum())))))
