import gc
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pypdfium2 as pdfium
import pytest
from PIL import Image

import prunescope as ps
from prunescope.media.document import pages_text
from tests.forms.documents import line, page_pixels, pdf_bytes, write_pdf
from tests.samples import CLIP, COFFEE, GUIDE, write_nifti, write_picture

RED_CORNER = "1 0 0 rg 0 200 50 100 re f"  # the top left of a page of 200 x 300 points
RED, WHITE = [255, 0, 0], [255, 255, 255]


def lines_on(page):
    return int((page.frame(0)[:, 50, 0] == 0).sum())


def test_a_pdf_opens_on_its_first_page_and_says_how_many_it_has():
    page = ps.load(GUIDE)
    assert page.kind == "image"
    assert page.pages == (1,)
    assert page.notes == ["The model sees page 1 of 4."]
    assert page.document.read_text(1).startswith("How a Model Reads a Page A vision-language")


@pytest.mark.parametrize(
    ("pages", "expected"),
    [
        (2, "2"),
        ("2.0", "2"),
        (" 2 – 3 ", "2-3"),
        ("4,1 2", "1-2,4"),
        ([3, 1], "1,3"),
        (range(2, 5), "2-4"),
        ("3-", "3-4"),
        ("All", "1-4"),
    ],
)
def test_pages_count_from_one(pages, expected):
    media = ps.load(GUIDE, pages=pages)
    assert pages_text(media.pages) == expected
    alone = [ps.load(GUIDE, pages=number).fingerprint for number in media.pages]
    assert [part.fingerprint for part in media.parts] == alone
    assert len(set(alone)) == len(alone)


@pytest.mark.parametrize(
    ("source", "pages", "cause"),
    [
        (GUIDE, 0, "no page 0: it has pages 1 to 4"),
        (GUIDE, "2-999999999", "no page 999999999"),
        (GUIDE, "3-2", "first before the last"),
        (GUIDE, "two", "numbers from 1"),
        (GUIDE, "", "numbers from 1"),
        (COFFEE, 2, "only page 1"),
        (CLIP, 1, "not a document"),
    ],
)
def test_bad_pages_get_one_line(source, pages, cause):
    with pytest.raises(ps.InputError, match=cause):
        ps.load(source, pages=pages)


@pytest.mark.parametrize(
    ("page", "size", "red"),
    [
        ("", (1365, 2048), np.s_[:680, :340]),
        ("/Rotate 90", (2048, 1365), np.s_[:340, -680:]),
        ("/CropBox [0 150 100 300]", (1365, 2048), np.s_[:1360, :680]),
    ],
)
def test_a_page_is_drawn_as_a_viewer_draws_it(tmp_path, page, size, red):
    media = ps.load(write_pdf(tmp_path / "a", RED_CORNER, page=page))
    assert media.size == size
    pixels = media.frame(0)
    assert (pixels[red] == RED).all()
    assert (pixels != WHITE).any(axis=2).sum() == pytest.approx(pixels[red][..., 0].size, rel=0.02)


def test_a_crop_is_rendered_at_the_size_that_is_asked_for(tmp_path):
    page = ps.load(write_pdf(tmp_path / "a.pdf", RED_CORNER))
    pixels = page.region(0, (241, 583, 441, 683), 4000)
    assert pixels.shape == (2000, 4000, 3)
    assert (pixels[:1980, :1990] == RED).all()
    assert (pixels[:, 2015:] == WHITE).all()


def test_only_the_pages_in_use_are_rendered_at_the_size_that_the_model_reads(
    tmp_path, tiny, monkeypatch
):
    path = write_pdf(tmp_path / "long.pdf", *(line(number) for number in range(2000)))
    drawn, render = [], pdfium.raw.FPDF_RenderPageBitmap

    def noting(bitmap, *rest):
        drawn.append(bitmap.height)
        return render(bitmap, *rest)

    monkeypatch.setattr(pdfium.raw, "FPDF_RenderPageBitmap", noting)
    with pytest.raises(ps.InputError, match="would open 2,000 pages: the limit is 32"):
        ps.load(path, pages="all")
    media = ps.load(path, pages="1500-1501")
    assert drawn == []
    tiny.run(media, "?", tiles=3, max_new_tokens=1)
    assert drawn == [3 * 64] * 2


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (pdf_bytes([line("a")])[:200], "is a PDF that is damaged"),
        (pdf_bytes([]), "is a PDF that is damaged, cut off or empty"),
        (pdf_bytes([""], box="0 0 90000 90000"), "measures 1250 × 1250 inches"),
        (pdf_bytes([""], box="0 0 5000 2"), "100 times the other"),
        (
            pdf_bytes(
                [""],
                trailer="/Encrypt 4 0 R /ID [(a) (a)]",
                more=[f"<< /Filter /Standard /V 1 /R 2 /P -4 /O ({'o' * 32}) /U ({'u' * 32}) >>"],
            ),
            "has a password",
        ),
    ],
    ids=["cut off", "no pages", "vast", "a sliver", "locked"],
)
def test_a_pdf_that_cannot_be_read_gets_one_line(content, cause):
    with pytest.raises(ps.InputError, match=cause):
        ps.load(content)


def test_a_form_shows_what_is_filled_in_and_runs_no_script():
    field = "<< /Subtype /Widget /FT /Tx /T (a) /Rect [20 100 180 130] /DA (/F 20 Tf) {} >>".format
    script = "<< /S /JavaScript /JS (this.getField\\('a'\\).value = 'ran';) >>"

    def drawn(value):
        form = (
            f"/AcroForm << /Fields [4 0 R] /DR << /Font << /F 3 0 R >> >> >> /OpenAction {script}"
        )
        content = pdf_bytes([""], page="/Annots [4 0 R]", catalogue=form, more=[field(value)])
        return ps.load(content).frame(0)

    assert drawn("/V (typed)").min() == 0
    assert drawn("").min() == 255


def test_a_pdf_in_memory_or_an_archive_keeps_its_other_pages(tmp_path):
    with zipfile.ZipFile(packed := tmp_path / "a.zip", "w") as archive:
        archive.write(GUIDE, "inner/guide.pdf")
    expected = ps.load(GUIDE, pages=3).frame(0)
    for source in (
        GUIDE.read_bytes(),
        b"Content-Type: application/pdf\r\n\r\n" + GUIDE.read_bytes(),
        packed,
    ):
        page = ps.load(ps.load(source), pages=3)
        gc.collect()
        assert np.array_equal(page.frame(0), expected)


def test_threads_can_render_at_once():
    pages = [ps.load(GUIDE, pages=1 + at % 4) for at in range(12)]
    with ThreadPoolExecutor(6) as threads:
        drawn = list(threads.map(lambda page: page.region(0, (0, 0, *page.size), 300), pages))
    assert all(map(np.array_equal, drawn, drawn[4:]))


def test_a_report_beside_a_scan_is_passed_over(tmp_path):
    write_nifti(tmp_path / "scan.nii")
    write_pdf(tmp_path / "report.pdf", "")
    assert ps.load(tmp_path).kind == "volume"
    with pytest.raises(ps.InputError, match="does not fit"):
        ps.load_mask(tmp_path / "report.pdf", ps.load(tmp_path))


@pytest.mark.parametrize(
    ("name", "count", "shape", "tint"),
    [
        ("scan-{}.png", 11, (140, 100), (1, 1, 1)),
        ("IMG_{}.png", 3, (140, 100), (1, 0.95, 0.8)),
        ("slides-{}.png", 3, (90, 160), (1, 1, 1)),
        ("Page {}.png", 2, (100, 100), (0.4, 0.4, 0.5)),
    ],
)
def test_numbered_pictures_of_pages_are_a_document(tmp_path, name, count, shape, tint):
    for number in range(1, count + 1):  # a scanner's pages differ in size
        pixels = page_pixels(number, shape[0] + number, shape[1])[..., None] * tint
        write_picture(tmp_path / name.format(number), pixels.astype(np.uint8))
    assert ps.load(tmp_path).notes == [f"The model sees page 1 of {count}."]
    assert list(map(lines_on, ps.load(tmp_path, pages="all").parts)) == [*range(1, count + 1)]


@pytest.mark.parametrize(
    ("pixels", "kind"),
    [
        (255 - page_pixels(3), "volume"),
        (page_pixels(3, 100, 100), "volume"),
        (page_pixels(3).astype(np.uint16) * 200, "volume"),
        (np.dstack([page_pixels(n, 90, 160) for n in (1, 2, 3)]), "video"),
    ],
    ids=["dark", "square", "16 bits", "wide and coloured"],
)
def test_other_numbered_pictures_stay_slices_or_frames(tmp_path, pixels, kind):
    for number in range(3):
        write_picture(tmp_path / f"{number}.png", pixels)
    assert ps.load(tmp_path).kind == kind


@pytest.mark.parametrize(
    ("mode", "compression"), [("1", "group4"), ("L", None), ("RGB", "tiff_lzw")]
)
def test_a_fax_or_scan_in_one_tiff_is_a_document(tmp_path, mode, compression):
    first, *rest = (Image.fromarray(page_pixels(number)).convert(mode) for number in (1, 2, 3))
    options = {"save_all": True, "append_images": rest, "compression": compression}
    first.save(path := tmp_path / "fax.tif", dpi=(200, 200), **options)
    assert list(map(lines_on, ps.load(path, pages="2-3").parts)) == [2, 3]
    first.save(path, dpi=(200, 100), **options)
    assert ps.load(path, pages=3).size == (100, 280)
