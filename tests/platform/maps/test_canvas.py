import pytest
from PIL import Image

from pathcamp.maps.canvas import View, as_png, page, panel
from pathcamp.slides.pyramid import Box


@pytest.mark.parametrize("box", [Box(500, 100, 20500, 1100), Box(100, 500, 1100, 20500)])
def test_the_scale_bar_of_a_needle_biopsy_lies_in_its_panel_and_off_the_tissue(box):
    view = View(Image.new("RGB", (8, 8)), box, 0.5)
    with page(6, "", "") as figure:
        axes = panel(figure, 0.4, 1, 4, view.height_at(4))
        view.show(axes, "Slide")
        view.add_scale_bar(axes)
        as_png(figure)
        bar = axes.artists[0].get_window_extent()
    assert axes.bbox.contains(*bar.p1) and not bar.overlaps(axes.images[0].get_window_extent())
