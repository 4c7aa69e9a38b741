"""PDFs with the fonts and operators that Google Docs and LaTeX write."""

import pytest

DESCRIPTOR = "/FontDescriptor << /FontName /F /Flags 4 >>"


def stream(text):
    return f"<< /Length {len(text)} >>\nstream\n{text}\nendstream"


def pdf(font, characters, content):
    """One page. `characters` is the body of the font's table of Unicode."""
    table = f"""/CIDInit /ProcSet findresource begin 12 dict begin begincmap
        {characters} endcmap CMapName currentdict /CMap defineresource pop end end"""
    objects = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        "<< /Type /Pages /Kids [3 0 R] /Count 1 >>",
        """<< /Type /Page /Parent 2 0 R /MediaBox [0 0 600 800] /Contents 4 0 R
            /Resources << /Font << /F 5 0 R >> >> >>""",
        stream(f"BT /F 10 Tf 12 TL 50 700 Td {content} ET"),
        f"<< /Type /Font /BaseFont /F /ToUnicode 6 0 R {font} >>",
        stream(table),
    ]
    out, offsets = "%PDF-1.4\n", "0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        offsets += f"{len(out):010} 00000 n \n"
        out += f"{number} 0 obj\n{body}\nendobj\n"
    trailer = f"trailer\n<< /Size 7 /Root 1 0 R >>\nstartxref\n{len(out)}\n%%EOF\n"
    return f"{out}xref\n0 7\n{offsets}{trailer}".encode()


CASES = {
    "widths by ranges": (
        f"""/Subtype /Type0 /Encoding /Identity-H /DescendantFonts
            [<< /Subtype /CIDFontType2 {DESCRIPTOR} /DW 0 /W [1 2 500] >>]""",
        "1 beginbfrange <0001> <0002> <0061> endbfrange",
        "<0001> Tj 5 0 Td <0002> Tj 5 0 Td <0001> Tj 9 0 Td <0002> Tj",
        "aba b",
    ),
    "a ligature, and a symbol with no character": (
        f"/Subtype /Type1 /FirstChar 1 /LastChar 3 /Widths [500 500 500] {DESCRIPTOR}",
        "2 beginbfchar <01> <FB01> <02> <006E> endbfchar",
        "<01020302> Tj",
        "fin n",
    ),
    "a bitmap font": (
        """/Subtype /Type3 /FontMatrix [0.01 0 0 0.01 0 0] /FirstChar 97 /LastChar 98
            /Widths [50 50] /Encoding << /Differences [97 /a97 /a98] >>""",
        "1 beginbfchar <61> <0061> endbfchar",
        "(a) Tj 5 0 Td (b) Tj 9 0 Td (a) Tj",
        "ab a",
    ),
    "lines shown with a quote": (
        "/Subtype /Type1 /Encoding /StandardEncoding",
        "1 beginbfchar <61> <0061> endbfchar",
        "(one) Tj (two) ' 0 0 (three) \"",
        "one two three",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_text_is_whole(freshet, case):
    *parts, text = CASES[case]
    data = pdf(*parts)
    assert freshet("SELECT parse_document(%s), document_error(%s)", data, data) == [(text, None)]
