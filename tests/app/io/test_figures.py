from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageColor

import solopix
from solopix.app.io.figures import NO_VALUE_COLOUR, FigurePanel, save_figure

RED_TABLE = np.outer(np.arange(256), [1, 0, 0]).astype(np.uint8)
PANEL = FigurePanel("TV, $S_1$", np.array([[0.0, 2.0], [1.0, np.nan]]), (0, 2), RED_TABLE)


def test_png_has_the_requested_width_and_uninterpolated_colours(tmp_path):
    save_figure([PANEL], tmp_path / "figure.png", width_mm=50.8, dpi=200)
    with Image.open(tmp_path / "figure.png") as figure:
        pixels = np.asarray(figure.convert("RGB"))
    assert pixels.shape[1] == 400
    # The panel starts 3 mm from the left and about 8 mm from the top, and is 44.8 mm wide.
    quadrants = pixels[np.ix_([150, 330], [110, 290])].reshape(4, 3).tolist()
    assert quadrants == [[0, 0, 0], [255, 0, 0], [128, 0, 0], list(ImageColor.getrgb(NO_VALUE_COLOUR))]


def test_svg_keeps_titles_limits_and_footnote_as_text(tmp_path):
    save_figure([PANEL] * 5, tmp_path / "figure.svg", footnote="Simulated.")
    svg = (tmp_path / "figure.svg").read_text("utf-8")
    for text in ("(a) TV, $S_1$", "(e) TV, $S_1$", "2", "Simulated."):
        assert f">{text}</text>" in svg


def test_fifth_panel_starts_a_second_row(tmp_path):
    heights = []
    for panel_count in (4, 5):
        save_figure([PANEL] * panel_count, tmp_path / f"{panel_count}.png", dpi=50)
        with Image.open(tmp_path / f"{panel_count}.png") as figure:
            heights.append(figure.height)
    assert heights[1] == pytest.approx(2 * heights[0], rel=0.03)


def test_invalid_requests_write_nothing(tmp_path):
    (tmp_path / "existing.pdf").write_bytes(b"original")
    with pytest.raises(solopix.SolopixError, match="exists"):
        save_figure([PANEL], tmp_path / "existing.pdf")
    with pytest.raises(solopix.SolopixError, match="No pane has an image"):
        save_figure([], tmp_path / "empty.pdf")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"original"]


def test_long_title_is_wrapped_to_its_panel(tmp_path):
    panel = replace(PANEL, title="Linear regression and compressive sensing (LRCS), S1")
    save_figure([panel] * 4, tmp_path / "figure.svg")
    assert ">(d) Linear regression and</text>" in (tmp_path / "figure.svg").read_text("utf-8")
