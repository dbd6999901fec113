import json

import pytest
import shapely
from typer.testing import CliRunner

from pathcamp.errors import InputError
from pathcamp.slides.features import read_bag
from pathcamp_cli.main import app
from tests.platform.slides.drawn import good_slide
from tests.tiny import write_task


@pytest.fixture
def embed(tmp_path, tiny_backbone):
    usual = ["--out", tmp_path / "out", "--local", "--backbone", write_task(tmp_path / "task", tiny_backbone)]
    return lambda *arguments: CliRunner().invoke(
        app, ["embed", *map(str, [*usual, *arguments])], catch_exceptions=False
    )


def lines(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_each_slide_gets_a_line_and_an_error_sets_the_exit_status(tmp_path, embed):
    good_slide(tmp_path / "in" / "a.1.svs")
    good_slide(tmp_path / "in" / "b.svs", mpp=None)
    done = embed(tmp_path / "in", "--json")
    first, second = lines(done)
    assert done.exit_code == 1
    assert [first[key] for key in ("input", "status", "tiles", "detail")] == [
        f"{tmp_path}/in/a.1.svs",
        "done",
        64,
        None,
    ]
    assert second["status"] == "error" and "--mpp" in second["detail"]
    again = embed(tmp_path / "in" / "b.svs", "--mpp", 0.25)
    assert again.exit_code == 0 and "b.svs: 16 tiles" in again.stdout
    assert sorted(path.name for path in (tmp_path / "out").glob("*.h5")) == ["a.1.h5", "b.h5"]


def test_shards_share_out_the_slides_and_keep_namesakes_apart(tmp_path, embed):
    for seed, folder in enumerate("xyz"):
        good_slide(tmp_path / "in" / folder / "a.svs", seed)
    shards = [lines(embed(tmp_path / "in", "--shard", f"{index}/2", "--tile-mpp", 1, "--json")) for index in range(2)]
    assert [[line["features"] for line in shard] for shard in shards] == [
        [f"{tmp_path}/out/x/a.h5", f"{tmp_path}/out/z/a.h5"],
        [f"{tmp_path}/out/y/a.h5"],
    ]
    assert read_bag(tmp_path / "out" / "y" / "a.h5", "").tile_microns == 32


def test_a_slide_without_its_outlines_is_an_error_and_not_tiled_whole(tmp_path, embed):
    slides = [good_slide(tmp_path / f"{name}.svs") for name in "ab"]
    (tmp_path / "a.geojson").write_text(shapely.to_geojson(shapely.box(0, 0, 96, 64)))
    outlined, other = lines(embed(*slides, "--regions", tmp_path, "--json"))
    assert outlined["tiles"] == 6 and "b.geojson: no such file" in other["detail"]


@pytest.mark.parametrize(
    "option", ["--mpp=0", "--tile-mpp=nan", "--shard=2/2", "--backbone=smal", "--out=s3://bucket", "--regions=a.json"]
)
def test_a_wrong_option_is_named(embed, option):
    with pytest.raises(InputError, match=option.partition("=")[0]):
        embed("a.svs", "b.svs", option)
