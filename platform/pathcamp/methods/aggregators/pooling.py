"""Aggregators that weigh tiles by gated attention: ABMIL, CLAM-MB and IB-MIL."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy


class Pooled(NamedTuple):
    vector: Tensor
    attention: Tensor
    """(branches, tiles): each row sums to one."""
    hidden: Tensor
    """(tiles, width)"""


class Aggregator(nn.Module):
    """Made from the features' width and the number of labels. `forward` takes (tiles, width) and gives `Pooled`."""

    outputs: int

    def loss(self, bag_loss: Tensor, pooled: Pooled, label: int) -> Tensor:
        return bag_loss


class Abmil(Aggregator):
    """Gated attention pooling (Ilse et al. 2018)."""

    def __init__(self, width: int, labels: int, hidden: int = 256, branches: int = 1) -> None:
        super().__init__()
        self.embed = nn.Sequential(nn.Linear(width, hidden), nn.ReLU(), nn.Dropout(0.25))
        self.gates = nn.Linear(hidden, hidden)
        self.score = nn.Sequential(nn.Dropout(0.25), nn.Linear(hidden // 2, branches))
        self.outputs = hidden * branches

    def forward(self, bag: Tensor) -> Pooled:
        hidden = self.embed(bag)
        content, gate = self.gates(hidden).chunk(2, dim=1)
        attention = self.score(content.tanh() * gate.sigmoid()).T.softmax(dim=1)
        return Pooled((attention @ hidden).flatten(), attention, hidden)


class Clam(Abmil):
    """CLAM-MB (Lu et al. 2021): a branch for each label, which must also tell its top tiles from its bottom ones."""

    def __init__(self, width: int, labels: int) -> None:
        super().__init__(width, labels, hidden=512, branches=labels)
        self.instances = nn.ModuleList(nn.Linear(512, 2) for _ in range(labels))

    def loss(self, bag_loss: Tensor, pooled: Pooled, label: int) -> Tensor:
        each = min(8, len(pooled.hidden) // 2)
        if not each:
            return bag_loss
        order = pooled.attention[label].argsort()
        ends = pooled.hidden[torch.cat([order[:each], order[-each:]])]
        truth = torch.arange(2, device=ends.device).repeat_interleave(each)
        return 0.7 * bag_loss + 0.3 * cross_entropy(self.instances[label](ends), truth)


class Ibmil(Abmil):
    """IB-MIL (Lin et al. 2023): the bag's vector, joined to its attention over frozen centres of training bags."""

    CENTRES = 8
    centres: Tensor

    def __init__(self, width: int, labels: int) -> None:
        super().__init__(width, labels)
        self.register_buffer("centres", torch.zeros(self.CENTRES, self.outputs))
        self.query, self.key = nn.Linear(self.outputs, 128), nn.Linear(self.outputs, 128)
        self.outputs *= 2

    def forward(self, bag: Tensor) -> Pooled:
        pooled = super().forward(bag)
        weights = (self.key(self.centres) @ self.query(pooled.vector) / 128**0.5).softmax(dim=0)
        return pooled._replace(vector=torch.cat([pooled.vector, weights @ self.centres]))
