import json

import numpy as np
import shapely
from hypothesis import example, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from shapely.geometry import shape

from pathcamp.maps.cells import Cells, neighbourhoods
from pathcamp.maps.colours import BLUE, VERMILION, class_colours
from pathcamp.maps.regions import Region, as_geojson
from pathcamp.slides.grid import Grid
from pathcamp.slides.pyramid import Box
from pathcamp.slides.regions import read_outlines

CORNER_TO_CORNER = np.indices((7, 7)).sum(axis=0) % 2 == 0


def cells_of(values, side, overlap=1):
    corners = np.argwhere(np.ones(values.shape))[:, ::-1] * side
    return Cells.averaging([(Grid(corners, side, side), values.ravel().astype(float))], overlap)


@settings(max_examples=100)
@given(
    chosen=arrays(bool, (7, 7), fill=st.nothing()),
    side=st.integers(4, 500),
    overlap=st.integers(1, 4),
    short=st.integers(0, 2),
    origin=st.tuples(st.integers(0, 9999), st.integers(0, 9999)),
)
@example(chosen=CORNER_TO_CORNER, side=5, overlap=3, short=2, origin=(0, 512))
def test_every_exported_polygon_is_valid_and_reads_back_on_the_same_pixels(
    tmp_path_factory, chosen, side, overlap, short, origin
):
    cells, size = cells_of(chosen, side, overlap), (7 * side - short,) * 2
    area = cells.outline(cells.values > 0, size)
    path = tmp_path_factory.getbasetemp() / "exported.geojson"
    path.write_bytes(as_geojson([Region("a", "a", BLUE, area, 1)], origin))
    for feature in json.loads(path.read_text())["features"]:
        assert shape(feature["geometry"]).is_valid
        kind, coordinates = feature["geometry"]["type"], feature["geometry"]["coordinates"]
        polygons = {"Polygon": [coordinates], "MultiPolygon": coordinates}[kind]
        assert all(ring[0] == ring[-1] for polygon in polygons for ring in polygon)
    tiles = [shapely.box(x, y, x + side, y + side) for y, x in np.argwhere(chosen) * side]
    expected = shapely.union_all(tiles) & shapely.box(0, 0, *size)
    assert (shapely.union_all([outline.area for outline in read_outlines(path, origin)]) ^ expected).area == 0


def test_a_block_of_tiles_is_one_rectangle_with_the_properties_that_qupath_reads():
    cells = cells_of(np.ones((20, 30)), 10)
    area = cells.outline(cells.values > 0, (300, 200))
    regions = [Region('=a"', "words", BLUE, area, 0.5), Region(None, "unfamiliar", BLUE, area, 0.5)]
    labelled, unfamiliar = json.loads(as_geojson(regions, (0, 0)))["features"]
    assert [len(ring) for ring in labelled["geometry"]["coordinates"]] == [5]
    assert labelled["properties"] == {
        "objectType": "annotation",
        "classification": {"name": '=a"', "color": [0, 114, 178]},
        "name": "words",
        "measurements": {"Area mm^2": 0.5},
    }
    assert unfamiliar["properties"]["classification"]["name"] == "Ignore unfamiliar*"


def test_overlapping_tiles_are_averaged_within_the_first_grid():
    first, shifted = Grid(np.array([[0, 0]]), 10, 10), Grid(np.array([[5, 5]]), 10, 10)
    cells = Cells.averaging([(first, np.array([2.0])), (shifted, np.array([6.0]))], overlap=2)
    np.testing.assert_array_equal(cells.raster(Box(0, 0, 15, 10), (3, 2)), [[2, 2, np.nan], [2, 4, np.nan]])


def test_neighbours_touch_by_a_side_or_a_corner_and_rows_do_not_wrap():
    grid = Grid(np.array([[0, 0], [30, 0], [0, 10], [20, 10]]) + 5, 10, 10)
    assert [near.tolist() for near in neighbourhoods(grid)] == [[0, 2], [1, 3], [0, 2], [1, 3]]


def test_benign_is_blue_wherever_it_is_listed_and_twelve_classes_differ():
    assert class_colours(["tumour", "normal"], ["normal"]) == {"tumour": VERMILION, "normal": BLUE}
    assert len(set(class_colours(list("abcdefghijkl"), ["c", "d"]).values())) == 12


def test_the_finding_is_vermilion_however_many_classes_are_benign():
    colours = class_colours([*"abcde", "tumour"], list("abcde"))
    assert colours["tumour"] == VERMILION and len(set(colours.values())) == 6
