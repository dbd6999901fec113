import numpy as np
import pytest
from PIL import Image, ImageDraw

from benchmarks.built_slides import GLASS, write_slide
from pathcamp.slides.tiling import Tiling
from tests.platform.slides.drawn import corners_in, on_glass, tissue, tissue_corners

COARSE = Tiling(mpp=2, pixels=64)


def found(tmp_path, image):
    return tissue_corners(write_slide(tmp_path / "a.svs", image, 2), COARSE)


def test_a_small_biopsy_and_tissue_at_the_edge_are_kept(tmp_path):
    image = on_glass(
        (2048, 1024), {(0, 0): tissue(512, 512), (1024, 512): tissue(128, 64), (1984, 960): tissue(64, 64)}
    )
    assert found(tmp_path, image) == corners_in(0, 0, 512, 512, 64) | {(1024, 512), (1088, 512), (1984, 960)}


def test_pale_fat_is_kept_beside_dark_tissue(tmp_path):
    fat = Image.new("RGB", (512, 512), GLASS)
    for at in range(0, 512, 45):
        for line in ((at, 0, at, 512), (0, at, 512, at)):
            ImageDraw.Draw(fat).line(line, fill=(228, 185, 215))
    image = on_glass((2048, 512), {(0, 0): tissue(512, 512), (512, 0): fat})
    assert found(tmp_path, image) == corners_in(0, 0, 1024, 512, 64)


def test_tinted_glass_beside_pure_white_and_grey_dust_are_not_tissue(tmp_path):
    pieces = {(0, 0): Image.new("RGB", (640, 512), "white"), (768, 0): tissue(128, 128)}
    image = on_glass((1024, 512), pieces | {(768, 256): Image.new("RGB", (64, 64), (113, 108, 114))}, (226, 216, 228))
    assert found(tmp_path, image) == corners_in(768, 0, 896, 128, 64)


@pytest.mark.parametrize("ink", [(30, 120, 90), (30, 70, 170), (205, 15, 15), (25, 22, 30)])
def test_pen_is_not_tissue_on_glass_or_over_tissue(tmp_path, ink):
    image = on_glass((512, 512), {(0, 0): tissue(512, 256), (202, 0): Image.new("RGB", (108, 512), ink)})
    assert found(tmp_path, image) == corners_in(0, 0, 192, 256, 64) | corners_in(320, 0, 512, 256, 64)


@pytest.mark.parametrize("stain", [(140, 90, 50), (185, 198, 222), (200, 50, 80), (60, 35, 130)])
def test_dab_its_counterstain_blood_and_lymphocytes_are_not_taken_for_pen(tmp_path, stain):
    image = on_glass((512, 512), {(0, 0): Image.new("RGB", (256, 256), stain)})
    assert found(tmp_path, image) == corners_in(0, 0, 256, 256, 64)


def test_faded_tissue_on_pure_white_glass_is_kept(tmp_path):
    shades = np.random.default_rng(0).uniform(0.4, 1.6, (32, 32, 1)).repeat(16, axis=0).repeat(16, axis=1)
    faded = Image.fromarray((255 - shades * (22, 35, 23)).astype(np.uint8))
    assert found(tmp_path, on_glass((1024, 512), {(0, 0): faded}, (255, 255, 255))) == corners_in(0, 0, 512, 512, 64)


def test_greenish_glass_is_not_pen(tmp_path):
    image = on_glass((512, 512), {(64, 64): tissue(128, 64)}, (228, 243, 241))
    assert found(tmp_path, image) == corners_in(64, 64, 192, 128, 64)
