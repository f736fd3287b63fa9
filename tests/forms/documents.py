"""PDFs written object by object, and pictures of pages."""

import numpy as np


def pdf_bytes(contents, box="0 0 200 300", page="", catalogue="", trailer="", more=()):
    """A page for each content stream. The objects in ``more`` are numbered from 4."""
    first = 4 + len(more)
    kids = " ".join(f"{first + 2 * at} 0 R" for at in range(len(contents)))
    objects = [
        f"<< /Type /Catalog /Pages 2 0 R {catalogue} >>",
        f"<< /Type /Pages /Kids [{kids}] /Count {len(contents)} >>",
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>",
        *more,
    ]
    for at, content in enumerate(contents):
        objects += [
            f"<< /Type /Page /Parent 2 0 R /MediaBox [{box}] /Contents {first + 2 * at + 1} 0 R "
            f"/Resources << /Font << /F 3 0 R >> >> {page} >>",
            f"<< /Length {len(content)} >>\nstream\n{content}\nendstream",
        ]
    text, table = "%PDF-1.7\n", ""
    for number, body in enumerate(objects, 1):
        table += f"{len(text):010} 00000 n \n"
        text += f"{number} 0 obj\n{body}\nendobj\n"
    size = len(objects) + 1
    table = f"xref\n0 {size}\n0000000000 65535 f \n{table}"
    end = f"trailer\n<< /Size {size} /Root 1 0 R {trailer} >>\nstartxref\n{len(text)}\n%%EOF\n"
    return (text + table + end).encode()


def line(text):
    return f"BT /F 12 Tf 20 250 Td ({text}) Tj ET"


def write_pdf(path, *contents, **options):
    path.write_bytes(pdf_bytes(contents, **options))
    return path


def page_pixels(number, height=140, width=100):
    """White, with as many black lines as its number."""
    pixels = np.full((height, width), 255, np.uint8)
    pixels[10 : 10 + 6 * number : 6, 10:-10] = 0
    return pixels
