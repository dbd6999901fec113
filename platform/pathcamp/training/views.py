"""Augmented views of a tile. A view depends only on the tile's bytes and its number, so any job can reuse it."""

import numpy as np

from pathcamp.data.images import Pixels

# Cached trunk output is filed under this, so raise it with any change here.
VIEWS_REVISION = 1


def view_of(pixels: Pixels, sha256: str, view: int) -> Pixels:
    """View 0 is the tile itself. The others go through its flips and quarter turns, each with its own staining."""
    if view == 0:
        return pixels
    seed = int(sha256[:16], 16)
    pose = [0, *np.random.default_rng(seed).permutation(7) + 1][view % 8]
    posed = np.rot90(pixels[:, ::-1] if pose >= 4 else pixels, pose % 4)
    random = np.random.default_rng([seed, view])
    gain = random.uniform(0.85, 1.15) * random.uniform(0.92, 1.08, 3)
    density = -np.log((np.arange(256)[:, None] + 1) / 256) * gain + random.uniform(-0.03, 0.03, 3)
    table = (256 * np.exp(-density) - 1).round().clip(0, 255).astype(np.uint8)
    return np.stack([table[:, channel][posed[..., channel]] for channel in range(3)], axis=-1)
