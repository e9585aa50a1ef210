import runpy
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

demo = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "palette.py"))


def test_a_picture_with_few_colours_keeps_them(tmp_path, capsys):
    colours = np.uint8([[200, 30, 30], [0, 0, 0], [20, 90, 250]])
    pixels = colours[np.random.default_rng(0).integers(3, size=(20, 30))]
    Image.fromarray(pixels).convert("RGBA").save(tmp_path / "my picture.png")
    demo["reduce_colours"](demo["load"](tmp_path / "my picture.png"), 16, tmp_path / "out.png", "")
    with Image.open(tmp_path / "out.png") as sheet:
        np.testing.assert_array_equal(np.asarray(sheet)[:20], np.hstack([pixels, pixels]))
    printed = capsys.readouterr().out
    assert "= argmin" in printed and "stablehlo.reduce(" in printed and "600 of 600" in printed


def test_wrong_labels_and_unreadable_pictures_stop_the_demo():
    pixels = np.eye(3, dtype=np.float32)
    with pytest.raises(SystemExit, match="disagree"):
        demo["check_labels"](pixels, pixels, np.array([0, 2, 1]))
    with pytest.raises(SystemExit, match="cannot read"):
        demo["load"](__file__)
