"""How fast slides are read and embedded, and in how much memory.

python -m benchmarks.slides read TILES       against OpenSlide's read_region for each tile, with the same threads
python -m benchmarks.slides embed TILES      against the encoder alone, on the same tiles already in memory
python -m benchmarks.slides tile-huge FILE.svs 100000     peak memory, on a slide that it writes there

TILES is a folder of real tiles. Slides are built from them with Aperio's levels: 1, 4 and 16.
"""

import argparse
import io
import os
import resource
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import openslide
import tifffile
from PIL import Image

from benchmarks.built_slides import build_slide, stating
from pathcamp.data.images import TILE_SUFFIXES, Pixels, files_under
from pathcamp.slides.cutting import cut_tiles
from pathcamp.slides.grid import Grid, whole_grid
from pathcamp.slides.overview import read_overview
from pathcamp.slides.reader import open_slide
from pathcamp.slides.tiling import Tiling
from pathcamp.slides.tissue import find_tissue

THREADS = os.cpu_count() or 1
TILING = Tiling(pixels=224)
_STORED = 256


def slide_from(tiles: Path, path: Path, mpp: float, side: int) -> Path:
    """Of about `side` pixels. Tiles keep their own pixels, so the JPEG holds as much detail as a scan's."""
    files = [file for file in files_under(tiles) if file.suffix.lower() in TILE_SUFFIXES]
    across = side // Image.open(files[0]).width
    return build_slide(
        path, [[files[(y * across + x) % len(files)] for x in range(across)] for y in range(across)], mpp
    )


def ours(path: Path, grid: Grid) -> Pixels:
    with open_slide(str(path)) as slide:
        return np.concatenate([tiles.pixels for tiles in cut_tiles(slide, grid, threads=THREADS)])


def per_tile(path: Path, grid: Grid, resampling: Image.Resampling) -> Pixels:
    with openslide.OpenSlide(path) as slide, ThreadPoolExecutor(THREADS) as pool:

        def read(corner: list[int]) -> Pixels:
            region = slide.read_region((corner[0], corner[1]), 0, (grid.side, grid.side)).convert("RGB")
            return np.asarray(region.resize((grid.pixels, grid.pixels), resampling))

        return np.stack(list(pool.map(read, grid.corners.tolist())))


def median_seconds(*works: Callable[[], object], rounds: int = 3) -> list[float]:
    """Taken in turns, so that a busy moment falls on all of them."""
    times: list[list[float]] = [[] for _ in works]
    for _ in range(rounds):
        for taken, work in zip(times, works, strict=True):
            start = time.perf_counter()
            work()
            taken.append(time.perf_counter() - start)
    return [statistics.median(taken) for taken in times]


def compare_reading(name: str, path: Path, tiling: Tiling = TILING) -> None:
    with open_slide(str(path)) as slide:
        grid = whole_grid(slide, tiling)
        # Past the edge, the baseline's pixels are black.
        grid = grid[(grid.corners + grid.side <= slide.size).all(axis=1)]
    filters = (Image.Resampling.BOX, Image.Resampling.BICUBIC)
    fast, *slow = median_seconds(partial(ours, path, grid), *(partial(per_tile, path, grid, each) for each in filters))
    print(f"{name}: {len(grid)} tiles, {len(grid) / fast:.0f} a second with {THREADS} threads")
    for resampling, seconds in zip(filters, slow, strict=True):
        difference = np.abs(ours(path, grid).astype(np.int16) - per_tile(path, grid, resampling)).mean()
        print(f"  {seconds / fast:.1f}x read_region with {resampling.name}; mean pixel difference {difference:.2f}")


def read(tiles: Path, aperio: Path | None) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for mpp in (0.25, 0.2527, 0.5):
            compare_reading(f"{mpp} microns per pixel, cut at 0.5", slide_from(tiles, Path(folder, "a.svs"), mpp, 7200))
    if aperio:
        with open_slide(str(aperio)) as slide:
            native = slide.mpp
        for shrink in (2, 1):
            compare_reading(f"{aperio.name}, cut at 1/{shrink} scale", aperio, Tiling(mpp=native * shrink, pixels=224))


def embed(tiles: Path, preset: str, side: int) -> None:
    """All that the command does for a slide, from opening it to its file on the disk. Loading the model is left out."""
    import torch

    from pathcamp.backbones.backbone import Backbone
    from pathcamp.backbones.hardware import Hardware
    from pathcamp.backbones.pinning import pin
    from pathcamp.settings import Compute
    from pathcamp.slides.embedding import SlideSource, attempt_slide
    from pathcamp.slides.features import read_bag
    from pathcamp.slides.results import store_attempt

    backbone = Backbone(pin(preset), Hardware.choose(Compute.from_env()))
    tiling = Tiling(pixels=backbone.pinned.image_size)
    with tempfile.TemporaryDirectory() as folder:
        path, out = slide_from(tiles, Path(folder, "a.svs"), 0.25, side), Path(folder, "a.h5")

        def whole() -> None:
            store_attempt(source := SlideSource(str(path)), out, attempt_slide(source, backbone, tiling))

        whole()
        pixels = torch.from_numpy(ours(path, Grid(read_bag(out, "").coords, 2 * tiling.pixels, tiling.pixels)))

        def encoder(batch: int) -> None:
            for some in pixels.split(batch):
                backbone.encoder.embed(some)

        total, *alone = median_seconds(whole, partial(encoder, 16), partial(encoder, 32))
    print(
        f"{preset}, {backbone.hardware.precision}, {len(pixels)} tiles: {len(pixels) / total:.1f} a second, and the "
        f"encoder alone at its better batch size {len(pixels) / min(alone):.1f}: {min(alone) / total:.0%}"
    )


def write_huge(path: Path, side: int) -> None:
    """All tissue, from one JPEG tile that is stored over and over."""
    noise = np.random.default_rng(0).normal((200, 130, 180), 25, (_STORED // 8, _STORED // 8, 3)).clip(0, 255)
    Image.fromarray(noise.astype(np.uint8)).resize((_STORED, _STORED)).save(jpeg := io.BytesIO(), "JPEG", quality=50)

    def stored(length: int) -> Iterator[bytes]:
        return (jpeg.getvalue() for _ in range((-(-length // _STORED)) ** 2))

    layout = {"dtype": np.uint8, "tile": (_STORED, _STORED), "compression": "jpeg", "photometric": "ycbcr"}
    with tifffile.TiffWriter(path, bigtiff=True) as file:
        for length in (side, side // 4, side // 16):
            file.write(stored(length), shape=(length, length, 3), metadata=None, **layout, **stating(path, 0.25))


def tile_huge(path: Path, side: int) -> None:
    write_huge(path, side)
    start = time.perf_counter()
    with open_slide(str(path)) as slide:
        grid = find_tissue(read_overview(slide)).tiles_of(whole_grid(slide, TILING))
        tiles = sum(len(batch.pixels) for batch in cut_tiles(slide, grid, threads=THREADS))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    print(f"{side} x {side} pixels: {tiles} tiles in {time.perf_counter() - start:.0f} s, at a peak of {peak:.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["read", "embed", "tile-huge"])
    parser.add_argument("path", type=Path)
    parser.add_argument("side", type=int, nargs="?", default=7200, help="of the slide, in pixels")
    parser.add_argument("--backbone", default="small")
    parser.add_argument("--aperio", type=Path, help="a real slide to read as well")
    options = parser.parse_args()
    if options.what == "read":
        read(options.path, options.aperio)
    elif options.what == "embed":
        embed(options.path, options.backbone, options.side)
    else:
        tile_huge(options.path, options.side)
