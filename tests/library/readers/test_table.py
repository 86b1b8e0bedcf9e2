"""However a table was saved, it reads the same."""

import bz2
import csv
import gzip
import io
import lzma
import re

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jointpls import limits

CLEAN = {
    "matrix": "id,Größe,b,c\nS1,1.5,-2,0.25\nS2,4,,6.5\nS3,7.25,8,9\n",
    "samples": "sample,diet,dose\nS1,süß,1.5\nS2,fat,\nS3,fat,-2\n",
    "groups": "feature,group\ncg1,Aß\ncg2,B\ncg3,B\n",
}


def cells(text, change):
    return re.sub(r"[^,\n]+", lambda match: change(match[0]), text)


def below_header(text, line):
    return text.replace("\n", f"\n{line}\n", 1)


WAYS = {
    "crlf": lambda t: t.replace("\n", "\r\n"),
    "cr": lambda t: t.replace("\n", "\r"),
    "no final newline": lambda t: t[:-1],
    "bom": lambda t: t.encode("utf-8-sig"),
    "utf-16 le": lambda t: t.encode("utf-16"),
    "utf-16 be": lambda t: ("\ufeff" + t).encode("utf-16-be"),
    "windows-1252": lambda t: t.encode("cp1252"),
    "gzip": lambda t: gzip.compress(t.encode()),
    "bzip2": lambda t: bz2.compress(t.encode()),
    "xz": lambda t: lzma.compress(t.encode()),
    "zstd": lambda t: pa.compress(t.encode(), "zstd", asbytes=True),
    "tabs": lambda t: t.replace(",", "\t"),
    "pipes": lambda t: t.replace(",", "|"),
    "semicolons": lambda t: t.replace(",", ";"),
    "aligned": lambda t: re.sub(",(?=[,\n])", ",NA", t).replace(",", "   ").replace("\n", " \n "),
    "decimal commas": lambda t: t.replace(",", ";").replace(".", ","),
    "tabs, decimal commas": lambda t: t.replace(",", "\t").replace(".", ","),
    "quoted decimal commas": lambda t: cells(t, lambda c: '"' + c.replace(".", ",") + '"'),
    "quoted": lambda t: cells(t, lambda c: f'"{c}"'),
    "padded": lambda t: cells(t, lambda c: f" {c}\u00a0"),
    "padded quotes": lambda t: cells(t, lambda c: f' "{c}" '),
    "unicode minus": lambda t: t.replace("-", "\u2212"),
    "sep line": lambda t: "sep=;\n" + t.replace(",", ";"),
    "blank rows": lambda t: "\n" + t.replace("\n", "\n  \n,,\n"),
    "trailing columns": lambda t: t.replace("\n", ",,\n"),
    "trailing separator on data": lambda t: t.replace("\n", ",\n").replace(",\n", "\n", 1),
    "trailing separator on header": lambda t: t.replace("\n", ",\n", 1),
    "leading column": lambda t: re.sub(r"(?m)^(?=.)", ",", t),
    "title": lambda t: "Table S2. All our results\n" + t,
    "padded title": lambda t: "Results,,,\n,,,\n" + t,
    "export details": lambda t: "Exported,2024-01-31\nOperator,Kim\n\n" + t,
    "title with commas": lambda t: "Study 1, " + "final, " * (t.count(",") // 4 - 1) + "v2\n" + t,
    "comments": lambda t: "# made by x, y; z\n" + below_header(t, "# note") + "# end\n",
    "commented header": lambda t: "# from biom\n#" + t,
    "code fence": lambda t: f"```csv\n{t}```\n",
}


@pytest.mark.parametrize("block_bytes", [16, 1 << 20])
@pytest.mark.parametrize("kind", CLEAN)
@pytest.mark.parametrize("way", WAYS)
def test_the_way_of_saving_changes_nothing(read, monkeypatch, way, kind, block_bytes):
    monkeypatch.setattr(limits, "BLOCK_BYTES", block_bytes)
    assert read(WAYS[way](CLEAN[kind]), kind).text == CLEAN[kind]


@pytest.mark.parametrize("kind", CLEAN)
def test_a_clean_file_gives_no_warning(read, kind):
    assert read(CLEAN[kind], kind).warnings == {}


def test_a_skipped_title_is_reported(read):
    assert "Our results" in read("Our results\n" + CLEAN["matrix"]).warnings["title_skipped"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("My title\nsample id,a,b\nS 1,1,2\nS 2,3,4\n", "id,a,b\nS 1,1,2\nS 2,3,4\n"),
        ("a b\ng1 1,5 2,5\ng2 3,5 4,5\n", "id,a,b\ng1,1.5,2.5\ng2,3.5,4.5\n"),
        ("a,b\nTP53|7157,1,2\nEGFR|1956,3,4\n", "id,a,b\nTP53|7157,1,2\nEGFR|1956,3,4\n"),
        ("id;a, mg\nS1;1,5\nS2;2,5\n", 'id,"a, mg"\nS1,1.5\nS2,2.5\n'),
        ('"a"\n"g1" 1\n"g2" 2\n', "id,a\ng1,1\ng2,2\n"),
        ('"","a"\n"g1",1\n"g2",2\n', "id,a\ng1,1\ng2,2\n"),
        ("Title\nDate,2024\nGen,a,b\ng1,1,2\n", "id,a,b\ng1,1,2\n"),
        ("Rows,1,\nBy,Kim,\n,,\nGen,a,b\ng1,1,2\n", "id,a,b\ng1,1,2\n"),
        ("Gen,a,b\n\ng1,1,2\n\ng2,3,4\n", "id,a,b\ng1,1,2\ng2,3,4\n"),
        ("Gen,a,b\nUnit,mg,g\ng1,1,2\n", "id,a,b\ng1,1,2\n"),
        (",Case,Case\ngene,a,b\ng1,1,2\n", "id,a,b\ng1,1,2\n"),
        ("id,a,,b\n#1,1,,2\n#2,3,,4\n", "id,a,b\n#1,1,2\n#2,3,4\n"),
        ('id,5" disc,"b,""c"""\nS1,1,2\n', 'id,"5"" disc","b,""c"""\nS1,1,2\n'),
    ],
)
def test_separators_and_headers_that_are_easily_mistaken(read, text, expected):
    assert read(text).text == expected


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("name", ["µ", "Müller", "10 °C ±2"])
def test_a_first_accent_late_in_the_file_is_kept(read, small_blocks, encoding, name):
    text = "id,a\n" + "".join(f"S{i},{i}\n" for i in range(200)) + f"{name},1\n"
    assert read(text.encode(encoding)).text == text


def test_files_of_two_encodings_end_to_end_are_read(read, small_blocks):
    start = "id,é\n" + "".join(f"S{i},{i}\n" for i in range(200))
    result = read(start.encode() + b"M\xfcller,1\n")
    assert result.text == start + "Müller,1\n"
    assert "encoding_guessed" in result.warnings


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_no_character_is_cut_where_a_block_ends(read, small_blocks, encoding):
    text = "id,a\n" + "".join(f"{'試料𠮷' * (i % 7)}é{i},{i}\n" for i in range(200))
    result = read(f"\ufeff{text}".encode(encoding))
    assert (result.text, result.warnings) == (text, {})


def test_line_numbers_count_every_line_of_the_file(refusal, small_blocks):
    rows = "".join(f'"S\r\n{i}",{i}\r\n\r\n' for i in range(100))
    assert "line 303," in refusal(f"# note\r\nid,a\r\n{rows}last,x\r\n")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"", "empty_file"),
        (" \n,,\n", "empty_file"),
        ("id,a,b\n", "no_rows"),
        ("id\nS1\nS2\n", "one_column"),
        ("id,a,b\nS1,1,2\nS2,3\nS3,5,6\n", 'short_row: lab.csv, line 3, row "S2"'),
        ("id,a,b\nS1,1,2\nS2,3,4,5\nS3,5,6\n", 'long_row: lab.csv, line 3, row "S2"'),
        ("id,a\nS1,1,5\nS2,3,5\n", "long_row: lab.csv, line 2"),
        ('id,a\nS1,1\n"S2,2\nS3,3\n', "open_quote: lab.csv, line 3"),
        (gzip.compress(b"id,a\nS1,1\n")[:-6], "broken_gzip"),
        (b"\x1f\x8b\x08" + bytes(7) + b"\xff" * 9, "broken_gzip"),
        (bz2.compress(b"id,a\nS1,1\n")[:-6], "broken_gzip"),
        (lzma.compress(b"id,a\nS1,1\n")[:-6], "broken_gzip"),
        (pa.compress(b"id,a\nS1,1\n", "zstd", asbytes=True)[:-3], "broken_gzip"),
        (b"\x89PNG\r\n\x1a\n\0\0", "not_text"),
    ],
)
@pytest.mark.parametrize("kind", ["matrix", "samples"])
def test_a_broken_table_is_refused(refusal, content, expected, kind):
    assert refusal(content, kind).startswith(expected)


def test_the_size_limit_applies_after_decompression(refusal):
    assert "1,000 bytes" in refusal(gzip.compress(b"\n" * 1001), max_bytes=1000)


@pytest.mark.parametrize(
    "limit", ["MAX_LINE_BYTES", "MAX_LINES", "MAX_COLUMNS", "MAX_ID_BYTES", "MAX_HELD_BYTES"]
)
def test_a_table_beyond_a_limit_is_refused(refusal, monkeypatch, small_blocks, limit):
    monkeypatch.setattr(limits, limit, 2)
    assert refusal(f"id,{'a' * 200},b\nS1,1,2\nS2,3,4\n").startswith("too_large")


TEXTS = st.text('ab ,;"\n|é', min_size=1, max_size=6).map(lambda text: f"x{text}x")


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.tuples(TEXTS, TEXTS), min_size=1, max_size=6, unique_by=lambda row: row[0]),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_whatever_the_csv_module_writes_is_read_back(read, rows, delimiter, quoting):
    table = [["sample", "note"], *map(list, rows)]
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows(table)
    assert read(text.getvalue(), "samples").rows == table
