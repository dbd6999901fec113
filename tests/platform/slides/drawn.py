"""Tiny slides, some broken on purpose."""

import numpy as np
import tifffile
from imagecodecs import jpeg8_encode
from PIL import Image, ImageFilter

from benchmarks.built_slides import GLASS, stating, write_slide
from pathcamp.slides.cutting import cut_tiles
from pathcamp.slides.grid import whole_grid
from pathcamp.slides.overview import read_overview
from pathcamp.slides.reader import open_slide
from pathcamp.slides.tiling import Tiling
from pathcamp.slides.tissue import find_tissue
from tests.tiny import SIZE

TILING = Tiling(pixels=SIZE)
EOSIN, HAEMATOXYLIN = (230, 150, 195), (110, 60, 150)


def tissue(width=256, height=256, grain=3, seed=0):
    """Nuclei of about `grain` pixels, on eosin."""
    noise = np.random.default_rng(seed).integers(0, 256, (height // grain + 1, width // grain + 1), np.uint8)
    nuclei = Image.fromarray(noise).resize((width, height), Image.Resampling.BILINEAR)
    return Image.composite(Image.new("RGB", nuclei.size, HAEMATOXYLIN), Image.new("RGB", nuclei.size, EOSIN), nuclei)


def on_glass(size, pieces, glass=GLASS):
    """`pieces` maps corners to images."""
    image = Image.new("RGB", size, glass)
    for corner, piece in pieces.items():
        image.paste(piece, corner)
    return image


def good_slide(path, seed=0, mpp=0.5):
    """64 tiles of `TILING`, all tissue."""
    return write_slide(path, tissue(seed=seed), mpp, downsamples=(1, 4), stored=64)


def blurred_slide(path):
    return write_slide(path, tissue(grain=8).filter(ImageFilter.GaussianBlur(4)), downsamples=(1, 4), stored=64)


def sparse_slide(path, image, skipped, mpp=0.5, stored=64):
    """Nothing was scanned left of or above `skipped`, which OpenSlide reports as a bounds offset."""
    pixels = np.asarray(image)
    tiles = (
        jpeg8_encode(pixels[y : y + stored, x : x + stored], 95) if x >= skipped[0] and y >= skipped[1] else b""
        for y in range(0, image.height, stored)
        for x in range(0, image.width, stored)
    )
    layout = {"shape": pixels.shape, "dtype": np.uint8, "tile": (stored, stored), "photometric": "ycbcr"}
    tifffile.imwrite(path, tiles, compression="jpeg", metadata=None, **layout, **stating(path, mpp))
    return path


def damage(path, stored_tiles, level=0):
    """Zeroes each, as a broken copy does. A JPEG keeps its first half, which a lenient decoder would accept."""
    with tifffile.TiffFile(path) as tiff:
        page = tiff.pages[level]
        places = [(page.dataoffsets[at], page.databytecounts[at]) for at in stored_tiles]
    with path.open("r+b") as file:
        for offset, length in places:
            kept = length // 2 if page.compression == tifffile.COMPRESSION.JPEG else 0
            file.seek(offset + kept)
            file.write(bytes(length - kept))
    return path


def all_tiles(path, tiling=TILING, mpp=None, threads=2):
    """Each tile that can be read, by its corner."""
    with open_slide(str(path), mpp) as slide:
        batches = list(cut_tiles(slide, whole_grid(slide, tiling), 8, threads))
    return {
        tuple(xy): tile for tiles in batches for xy, tile in zip(tiles.grid.corners.tolist(), tiles.pixels, strict=True)
    }


def tissue_corners(path, tiling=TILING, mpp=None):
    with open_slide(str(path), mpp) as slide:
        return set(map(tuple, find_tissue(read_overview(slide)).tiles_of(whole_grid(slide, tiling)).corners.tolist()))


def corners_in(left, top, right, bottom, side=SIZE):
    return {(x, y) for x in range(left, right, side) for y in range(top, bottom, side)}


def difference(first, second):
    return np.abs(np.asarray(first, float) - np.asarray(second, float)).mean()
