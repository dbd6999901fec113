"""TransMIL (Shao et al. 2021)."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, linear, pad, scaled_dot_product_attention

from pathcamp.methods.aggregators.pooling import Aggregator, Pooled

WIDTH, HEADS, LANDMARKS = 512, 8, 256


class NystromAttention(nn.Module):
    """As `nystrom-attention` computes it, but with fused attention: its (tokens, landmarks) matrices take over 4 GB
    for 100,000 tiles. A bag with no more tokens than landmarks gets the exact attention that they would approximate.
    """

    def __init__(self) -> None:
        super().__init__()
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH, bias=False)
        self.nearby = nn.Conv2d(HEADS, HEADS, (33, 1), padding=(16, 0), groups=HEADS, bias=False)
        self.out = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.Dropout(0.1))

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Also the first token's attention to each, averaged over heads."""
        count = len(tokens)
        padded = pad(tokens, (0, 0, -count % LANDMARKS, 0)) if count > LANDMARKS else tokens
        q, k, v = (
            linear(padded, w).view(1, -1, HEADS, WIDTH // HEADS).transpose(1, 2) for w in self.qkv.weight.chunk(3)
        )
        scale = q.shape[-1] ** -0.5
        if count > LANDMARKS:
            q_marks, k_marks = (each.unflatten(2, (LANDMARKS, -1)).mean(dim=3) for each in (q, k))
            inverse = _pseudo_inverse((q_marks @ k_marks.mT * scale).softmax(dim=-1))
            mixed = scaled_dot_product_attention(q, k_marks, inverse @ scaled_dot_product_attention(q_marks, k, v))
        else:
            mixed = scaled_dot_product_attention(q, k, v)
        first = (q[0, :, -count, None] @ k[0, :, -count:].mT * scale).softmax(dim=-1).mean(dim=0).detach()
        del q, k, padded  # 200 MB each, for 100,000 tiles
        mixed, values = (each[0].transpose(0, 1).flatten(1) for each in (mixed, v))
        return self.out((mixed + self._nearby(values))[-count:]), first

    def _nearby(self, values: Tensor) -> Tensor:
        """`nearby` on (tokens, width), with each head's kernel on its channels, which takes far less memory."""
        kernels = self.nearby.weight.repeat_interleave(WIDTH // HEADS, dim=0)
        column = values.contiguous()[None, :, None].permute(0, 3, 1, 2)
        return conv2d(column, kernels, padding=self.nearby.padding, groups=WIDTH)[0, :, :, 0].T


def _pseudo_inverse(matrix: Tensor) -> Tensor:
    """Six steps of the iteration in Xiong et al. 2021."""
    eye = torch.eye(matrix.shape[-1], device=matrix.device)
    inverse = matrix.mT / (matrix.sum(dim=-1).max() * matrix.sum(dim=-2).max())
    for _ in range(6):
        product = matrix @ inverse
        inverse = inverse @ (13 * eye - product @ (15 * eye - product @ (7 * eye - product))) / 4
    return inverse


class Transmil(Aggregator):
    def __init__(self, width: int, labels: int) -> None:
        super().__init__()
        self.embed = nn.Sequential(nn.Linear(width, WIDTH), nn.ReLU())
        self.class_token = nn.Parameter(torch.randn(1, WIDTH))
        self.norms = nn.ModuleList(nn.LayerNorm(WIDTH) for _ in range(3))
        self.layers = nn.ModuleList(NystromAttention() for _ in range(2))
        self.positions = nn.ModuleList(nn.Conv2d(WIDTH, WIDTH, n, padding=n // 2, groups=WIDTH) for n in (7, 5, 3))
        self.outputs = WIDTH

    def forward(self, bag: Tensor) -> Pooled:
        tiles, side = len(bag), math.isqrt(len(bag) - 1) + 1
        # The bag's first tiles come again to fill a square.
        tokens = torch.cat([self.class_token, self.embed(torch.cat([bag, bag[: side * side - tiles]]))])
        tokens = tokens + self.layers[0](self.norms[0](tokens))[0]
        grid = tokens[1:].view(1, side, side, WIDTH).permute(0, 3, 1, 2)
        grid = sum((convolve(grid) for convolve in self.positions), grid)
        tokens = torch.cat([tokens[:1], grid.permute(0, 2, 3, 1).reshape(-1, WIDTH)])
        del grid
        mixed, first = self.layers[1](self.norms[1](tokens))
        attention = first[:, 1 : tiles + 1]
        return Pooled(self.norms[2](tokens[0] + mixed[0]), attention / attention.sum(), tokens[1 : tiles + 1])
