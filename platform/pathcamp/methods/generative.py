"""The generative method: top encoder blocks, a projector to one image token, and the decoder's score for each label."""

from collections.abc import Mapping
from itertools import pairwise

import torch
from torch import Tensor, nn

from pathcamp.backbones.backbone import Backbone
from pathcamp.backbones.encoder import READOUTS, TrunkOutput
from pathcamp.backbones.lora import AdaptedBlocks
from pathcamp.errors import InputError
from pathcamp.methods.label_tree import LabelTree, Tokens
from pathcamp.versions import AdapterShape

# Attention costs the square of a sequence's length, so a large batch goes through the decoder in several.
_MOST_TOKENS = 512


class Generative(nn.Module):
    prompt: Tensor
    readout_mean: Tensor
    readout_std: Tensor

    def __init__(
        self, backbone: Backbone, shape: AdapterShape, prompt: Tokens, labels: tuple[Tokens, ...], dropout: float = 0
    ) -> None:
        super().__init__()
        encoder, decoder = backbone.encoder, backbone.decoder
        # Bound methods, so that the backbone does not become a part of this module.
        self._encode, self._decode, self._embed = encoder.top, decoder.forward, decoder.token_embedding.forward
        self.trunk_depth = encoder.trunk_depth(shape)
        self.tree = LabelTree(labels)
        length, most = len(prompt) + 1 + int(self.tree.depths.max()), decoder.position_embedding.num_embeddings
        if length > most:
            raise InputError(f"prompt: with a label it takes {length} tokens, and the decoder has room for {most}")

        self.top_blocks = AdaptedBlocks(encoder.blocks, self.trunk_depth, encoder.family, shape, dropout)
        self.decoder_blocks = AdaptedBlocks(decoder.blocks, 0, decoder.family, shape, dropout)
        readouts = READOUTS if shape.readouts else 0
        widths = [encoder.width * (1 + readouts), *shape.projector, decoder.width]
        layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.GELU())]
        self.dropout = nn.Dropout(dropout)
        self.projector = nn.Sequential(*layers[:-1])
        self.register_buffer("prompt", torch.tensor(prompt))
        self.register_buffer("readout_mean", torch.zeros(readouts, encoder.width))
        self.register_buffer("readout_std", torch.ones(readouts, encoder.width))
        self.to(backbone.hardware.device).eval()
        self.rows = nn.Parameter(self._embed(self.tree.choices))

    def forward(self, trunk: TrunkOutput) -> Tensor:
        """Log-probabilities, (tiles, labels)."""
        readouts = (trunk.readouts[:, : len(self.readout_mean)] - self.readout_mean) / self.readout_std
        features = torch.cat([self._encode(self.top_blocks, trunk.tokens), readouts.flatten(1)], dim=1)
        images = self.projector(self.dropout(features))
        return torch.cat([self._score(part) for part in images.split(max(1, _MOST_TOKENS // len(self.tree)))])

    def _score(self, images: Tensor) -> Tensor:
        trees = torch.cat([images[:, None], self._embed(self.tree.tokens).expand(len(images), -1, -1)], dim=1)
        sequence = torch.cat([self._embed(self.prompt), trees.flatten(0, 1)])
        hidden = self._decode(self.decoder_blocks, sequence, *self.tree.layout(len(self.prompt), len(images)))
        return self.tree.log_probabilities(hidden[len(self.prompt) :].view_as(trees), self.rows)

    def standardise(self, mean: Tensor, std: Tensor) -> None:
        """Takes the training tiles' statistics of each readout."""
        self.readout_mean.copy_(mean[: len(self.readout_mean)])
        self.readout_std.copy_(std[: len(self.readout_std)])

    def own_tensors(self) -> dict[str, Tensor]:
        """All that a version stores of this module, by stored name."""
        return {
            **{f"encoder.{name}": weight for name, weight in self.top_blocks.lora_weights().items()},
            **{f"decoder.{name}": weight for name, weight in self.decoder_blocks.lora_weights().items()},
            **dict(self.projector.named_parameters("projector")),
            "readout.mean": self.readout_mean,
            "readout.std": self.readout_std,
            "rows": self.rows,
        }

    @torch.no_grad()
    def restore(self, stored: Mapping[str, Tensor]) -> None:
        for name, tensor in self.own_tensors().items():
            if name not in stored or stored[name].shape != tensor.shape:
                raise InputError(f"the weights do not fit the task: {name} should be {tuple(tensor.shape)}")
            tensor.copy_(stored[name])
