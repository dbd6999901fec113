"""The one training loop."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import nll_loss
from torch.optim.lr_scheduler import LambdaLR

from pathcamp.errors import PathcampError
from pathcamp.lineage import Epoch
from pathcamp.metrics import auroc, macro_f1
from pathcamp.progress import Progress, Step
from pathcamp.task import Train

Batch = TypeVar("Batch")

# A small set goes round up to once for each view in an epoch, to get about this many steps.
_FEWEST_STEPS = 16
_WARM_UP = 0.15


@dataclass(frozen=True)
class Feed(Generic[Batch]):
    """One split, as the loop sees it."""

    classes: Tensor
    fetch: Callable[[Sequence[int], int], Batch]
    """The model's input for these examples, in a given round over the split."""
    at_once: int = 64
    """Larger batches are accumulated in parts, which bounds memory."""


def train(model: Any, feed: Feed[Batch], val: Feed[Batch], settings: Train, progress: Progress) -> list[Epoch]:
    """`model` gives log-probabilities, and `losses` for each example. It ends with the `best_epoch`'s weights."""
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimiser = torch.optim.AdamW(weights, settings.lr, weight_decay=settings.weight_decay, fused=True)
    batches = math.ceil(len(feed.classes) / settings.batch_size)
    rounds = min(settings.views, math.ceil(_FEWEST_STEPS / batches))
    steps = settings.epochs * rounds * batches
    schedule = LambdaLR(optimiser, lambda step: _rate(step, steps, settings.schedule))
    class_weights = _balancing(feed.classes) if settings.balance else torch.ones(int(feed.classes.max()) + 1)
    shuffler = np.random.default_rng(settings.seed)

    curve: list[Epoch] = []
    best: list[Tensor] = []
    for epoch in range(1, settings.epochs + 1):
        model.train()
        total = 0.0
        note = f"epoch {epoch}" + (f", val F1 {curve[-1].val_macro_f1:.3f}" if curve else "")
        for round_ in range((epoch - 1) * rounds, epoch * rounds):
            for batch in np.array_split(shuffler.permutation(len(feed.classes)), batches):
                for part in np.array_split(batch, math.ceil(len(batch) / feed.at_once)):
                    losses = model.losses(feed.fetch(part.tolist(), round_), feed.classes[part]).cpu()
                    loss = losses @ class_weights[feed.classes[part]] / len(batch)
                    loss.backward()
                    total += loss.item()
                nn.utils.clip_grad_norm_(weights, 1.0)
                optimiser.step()
                optimiser.zero_grad()
                schedule.step()
                progress(Step("training", schedule.last_epoch, steps, note))

        curve.append(_validate(model, val, epoch, total / (rounds * batches)))
        if best_epoch(curve, settings) == epoch:
            best = [weight.detach().clone() for weight in weights]
        elif epoch - best_epoch(curve, settings) >= settings.patience:
            progress(Step("training", steps, steps, f"stopped early at epoch {epoch}"))
            break
    for weight, kept in zip(weights, best, strict=True):
        weight.data.copy_(kept)
    return curve


def best_epoch(curve: Sequence[Epoch], settings: Train) -> int:
    with_auroc = settings.keep == "f1_and_auroc"
    return max(curve, key=lambda epoch: (epoch.val_macro_f1 + with_auroc * epoch.val_auroc, -epoch.val_loss)).epoch


@torch.no_grad()
def log_probabilities(model: nn.Module, feed: Feed[Batch]) -> Tensor:
    model.eval()
    parts = torch.arange(len(feed.classes)).split(feed.at_once)
    return torch.cat([model(feed.fetch(part.tolist(), 0)).cpu() for part in parts])


def _validate(model: nn.Module, val: Feed[Batch], epoch: int, train_loss: float) -> Epoch:
    scores = log_probabilities(model, val)
    loss = nll_loss(scores, val.classes, _balancing(val.classes)).item()
    if not math.isfinite(loss + train_loss):
        raise PathcampError(f"training diverged in epoch {epoch}. Lower train.lr.")
    truth = val.classes.numpy()
    f1, area = macro_f1(truth, scores.argmax(dim=1).numpy()), auroc(truth, scores.numpy())
    return Epoch(epoch=epoch, train_loss=train_loss, val_loss=loss, val_macro_f1=f1, val_auroc=area)


def _balancing(classes: Tensor) -> Tensor:
    """Loss weights under which every class counts the same."""
    counts = classes.bincount()
    return len(classes) / (len(counts) * counts)


def _rate(step: int, steps: int, schedule: str) -> float:
    """The share of the top learning rate: a cosine decay, which `one_cycle` precedes with a linear rise."""
    rising = int(steps * _WARM_UP) if schedule == "one_cycle" else 0
    if step < rising:
        return (step + 1) / rising
    return (1 + math.cos(math.pi * (step - rising) / (steps - rising))) / 2
