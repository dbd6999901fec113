"""The one small sentence encoder that all tasks' words go through, whatever their backbone."""

from collections.abc import Sequence
from functools import cache
from threading import Lock
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize
from transformers import AutoTokenizer

from pathcamp.backbones.frozen import load_pretrained
from pathcamp.backbones.hub import ModelFiles

# Stored keys come from these very weights.
MODEL = "sentence-transformers/all-MiniLM-L6-v2"
REVISION = "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"

# A tokenizer changes its own settings as it is called, so threads must take turns.
_TURN = Lock()


@cache
def _load() -> tuple[Any, Any]:
    files = ModelFiles.locate(MODEL, REVISION)
    files.need("tokenizer.json")
    return AutoTokenizer.from_pretrained(files.folder), load_pretrained(files, "BertModel")


@torch.no_grad()
def embed(texts: Sequence[str]) -> Tensor:
    """(texts, 384), each of unit length."""
    with _TURN:
        tokenizer, model = _load()
        batch = tokenizer(list(texts), padding=True, truncation=True, max_length=256, return_tensors="pt")
    return normalize((model(**batch).last_hidden_state * batch["attention_mask"][..., None]).sum(dim=1))


def is_common(word: str) -> bool:
    """Whether the encoder has one token for it, as it has for about 20,000 everyday words."""
    return len(_load()[0].tokenize(word)) == 1


def words_key(wordings: Sequence[str]) -> tuple[float, ...]:
    return tuple(round(value, 4) for value in normalize(embed(wordings).mean(dim=0), dim=0).tolist())
