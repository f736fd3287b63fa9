import warnings
from pathlib import Path

import matplotlib
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib import font_manager
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from prunescope.viewers.figures.fonts import families_for, missing_note

TEXT = "What is 猫 or 고?"


@pytest.fixture
def install(tmp_path, monkeypatch):
    """A machine with only matplotlib's own fonts, and a way to add one after they were listed."""
    manager, own = font_manager.fontManager, Path(matplotlib.get_data_path())
    bundled = [font for font in manager.ttflist if own in Path(font.fname).parents]
    monkeypatch.setattr(manager, "ttflist", bundled)
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: map(str, tmp_path.iterdir()))

    def install(family, characters):
        pen = TTGlyphPen(None)
        pen.moveTo((0, 0))
        pen.lineTo((400, 800))
        pen.lineTo((800, 0))
        pen.closePath()
        glyphs = dict.fromkeys([".notdef", "mark"], pen.glyph())
        font = FontBuilder(1000)
        font.setupGlyphOrder(list(glyphs))
        font.setupCharacterMap(dict.fromkeys(map(ord, characters), "mark"))
        font.setupGlyf(glyphs)
        font.setupHorizontalMetrics(dict.fromkeys(glyphs, (1000, 0)))
        font.setupHorizontalHeader(ascent=800, descent=-200)
        font.setupNameTable({"familyName": family, "styleName": "Regular"})
        font.setupOS2()
        font.setupPost()
        font.save(file := tmp_path / f"{family}.ttf")
        return file

    return install


def missing_glyphs(text):
    (figure := Figure()).text(0, 0, text, family=families_for(text))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        FigureCanvasAgg(figure).draw()
    return len({str(one.message) for one in caught if "missing from" in str(one.message)})


@pytest.mark.parametrize("text", ["", "Größe, кот, γάτα …", "two\nlines\t\u200d\U000e0100"])
def test_the_first_font_is_enough_for_most_text(install, text):
    assert families_for(text) == ["DejaVu Sans"]
    assert missing_note(text) is None


def test_the_note_stays_until_installed_fonts_draw_everything(install):
    note = missing_note(TEXT)
    assert note.isascii()
    assert "U+732B" in note
    assert "Noto Sans CJK" in note
    assert families_for(TEXT) == ["DejaVu Sans"]
    assert missing_glyphs(TEXT) == 2
    install("Tiny Chinese", "猫")
    assert "U+ACE0" in missing_note(TEXT)
    install("Tiny Korean", "고")
    assert families_for(TEXT) == ["DejaVu Sans", "Tiny Chinese", "Tiny Korean"]
    assert missing_note(TEXT) is None
    assert missing_glyphs(TEXT) == 0


def test_one_font_that_draws_it_all_is_preferred(install):
    install("A Part", "猫")
    install("Whole", "猫고")
    assert families_for(TEXT) == ["DejaVu Sans", "Whole"]


def test_another_script_is_not_sent_to_a_cjk_font(install):
    assert "CJK" not in missing_note("बिल्ली")


def test_damaged_and_removed_fonts_are_passed_over(install, tmp_path):
    (tmp_path / "damaged.ttf").write_bytes(b"not a font")
    file = install("Brief", "猫")
    assert missing_note("猫") is None
    file.unlink()
    assert missing_note("猫")
