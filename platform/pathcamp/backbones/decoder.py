"""The text decoder, run on embeddings under any attention mask."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from pathcamp.backbones.catalogue import DECODERS
from pathcamp.backbones.frozen import freeze_linears


class Decoder(nn.Module):
    def __init__(self, model: Any, family: str, dtype: torch.dtype) -> None:
        super().__init__()
        self.family = DECODERS[family]
        self.blocks: nn.ModuleList = model.get_submodule(self.family.blocks)
        self.final_norm: nn.Module = model.get_submodule(self.family.final_norm)
        self.token_embedding: nn.Embedding = model.get_submodule(self.family.token_embedding)
        self.position_embedding: nn.Embedding = model.get_submodule(self.family.position_embedding)
        self.width = self.token_embedding.embedding_dim
        freeze_linears(self.blocks, dtype)

    def forward(self, blocks: Iterable[nn.Module], embeddings: Tensor, positions: Tensor, sees: Tensor) -> Tensor:
        """One (tokens, width) sequence through a task's own blocks. `sees[i, j]`: token i attends to token j."""
        hidden = (embeddings + self.position_embedding(positions))[None]
        for block in blocks:
            hidden = block(hidden, attention_mask=sees[None, None])
        output: Tensor = self.final_norm(hidden[0])
        return output
