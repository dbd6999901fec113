"""Which device and precision models run in."""

from dataclasses import dataclass
from typing import Literal

import torch

from pathcamp.errors import InputError
from pathcamp.settings import Compute


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    precision: Literal["fp32", "bf16"]

    @staticmethod
    def choose(compute: Compute) -> "Hardware":
        """`auto` takes a GPU where there is one, and bfloat16 where the device has instructions for it."""
        on_gpu = compute.device != "cpu" and torch.cuda.is_available()
        if compute.device == "cuda" and not on_gpu:
            raise InputError("a GPU was asked for (PATHCAMP_DEVICE or scale.gpu), but torch finds none")
        device = torch.device("cuda" if on_gpu else "cpu")
        if compute.precision != "auto":
            return Hardware(device, compute.precision)
        if on_gpu:
            fast = torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            fast = any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16"))
        return Hardware(device, "bf16" if fast else "fp32")

    @property
    def dtype(self) -> torch.dtype:
        """Of the frozen matrix products. Residual sums, norms and adapters are always fp32."""
        return torch.bfloat16 if self.precision == "bf16" else torch.float32
