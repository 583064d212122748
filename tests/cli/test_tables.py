"""Files as people save them read the same as a clean file, or are refused with the cause."""

import csv
import gzip
import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gpupca.cli.tables import Dialect, blocks, matrix, open_table, parquet
from gpupca.cli.tables import text as text_tables
from gpupca.cli.tables.names import NameFinder

NAMES = ["height", "weight", "income"]
VALUES = np.array(
    [[170.5, 65, 1395], [158, 52.25, 869], [181, 90, 12070], [-0.5, 71, 477], [165, 58, 1234567.5]]
)
LABELS = ["Ann", "Bo, Jr", "Cy", "Di", "Ed"]


def render(separator=",", number=repr, labels=LABELS, end="\n", **options):
    rows = [[label, *map(number, row)] for label, row in zip(labels, VALUES.tolist(), strict=True)]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=end, **options)
    writer.writerows([["name", *NAMES], *rows])
    return text.getvalue()


def grouped(thousands, decimal):
    marks = str.maketrans({",": thousands, ".": decimal})
    return lambda value: f"{value:,}".removesuffix(".0").translate(marks)


@pytest.fixture
def opened(tmp_path):
    def opened(content, name="table.csv", **dialect):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return open_table(path, Dialect(**dialect))

    return opened


def values(table, names=NAMES):
    return np.vstack([batch.values for batch in table.batches(names)])


def filled(table):
    """The values and labels of the rows that have any number."""
    found = values(table)
    kept = ~np.isnan(found).all(axis=1)
    return found[kept], np.array(labels(table))[kept].tolist()


def labels(table, name="name"):
    return [cell for batch in table.batches([], [name]) for cell in batch.labels[name].to_pylist()]


CLEAN = render()
HEADER, BODY = CLEAN.split("\n", 1)
SAME = {
    "clean": CLEAN,
    "semicolons": render(";"),
    "tabs": render("\t"),
    "bars": render("|"),
    "spaces": render(" "),
    "aligned": render(" ").replace(" 1", "    1").replace("\n", " \n  "),
    "spaces and decimal commas": render(" ", grouped("", ",")),
    "title over spaces": "The people who came to the clinic\n" + render(" "),
    "trailing tabs": render(end="\t\t\n"),
    "double spaced": render(end="\r\r\n"),
    "comments": "# a, b\n" + CLEAN + "# 5 rows, 3, 2, 1, done\n",
    "percent": render(number=lambda value: f"{value}%"),
    "dollars": render(number=lambda value: f"${value:,}".replace("$-", "-$")),
    "accounts": render(number=lambda value: f"${value:,}" if value > 0 else f"(${-value})"),
    "negatives in brackets": CLEAN.replace("-0.5", "(0.5)"),
    "trailing minus": CLEAN.replace("-0.5", "0.5-"),
    "full width": CLEAN.replace("-0.5", "－０．５"),
    "numbered columns": f"{HEADER}\n(1),(2),(3),(4)\n{BODY}",
    "euros": render(";", lambda value: grouped(".", ",")(value) + "\u00a0€"),
    "crlf": render(end="\r\n"),
    "cr": render(end="\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no final newline": CLEAN.rstrip(),
    "all quoted": render(quoting=csv.QUOTE_ALL),
    "padded": render(number=lambda value: f" {value} "),
    "exponents": render(number=lambda value: f"{value:.10E}"),
    "typographic minus": CLEAN.replace("-", "−"),
    "decimal commas": render(";", grouped("", ",")),
    "quoted decimal commas": render(",", grouped("", ",")),
    "thousands commas": render(",", grouped(",", ".")),
    "thousands points": render(";", grouped(".", ",")),
    "thousands spaces": render(";", grouped("\u202f", ",")),
    "thousands apostrophes": render(";", grouped("'", ".")),
    "title": "Survey\n\n" + CLEAN,
    "padded title": "Survey,,,\n,,,\nYear,2021,,\n" + CLEAN,
    "title over semicolons": "Survey, 2021\n" + render(";", grouped("", ",")),
    "sep line": "sep=;\n" + render(";"),
    "group names": "who,body,body,money\n" + CLEAN,
    "units": f"{HEADER}\n,cm,kg,won\n{BODY}",
    "empty rows": CLEAN.replace("Cy", "\n   \n,,,\nCy") + ",,,\n\n",
    "empty columns": render(end=",,\n"),
    "separator after data only": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "footnote": CLEAN + "Source: the clinic\n",
    "byte-order mark": "\ufeff" + render(quoting=csv.QUOTE_ALL),
    "utf-16": render("\t", end="\r\n").encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "utf-16 unmarked": CLEAN.encode("utf-16-le"),
}


@pytest.mark.parametrize("form", SAME)
@pytest.mark.parametrize("by_arrow", [True, False])
def test_every_form_reads_the_same(opened, monkeypatch, form, by_arrow):
    if not by_arrow:
        monkeypatch.setattr(text_tables, "_MOST_ARROW_COLUMNS", 0)
    found, names = filled(opened(SAME[form]))
    np.testing.assert_array_equal(found, VALUES)
    assert names == LABELS


@pytest.mark.parametrize(
    ("encoding", "label"),
    [
        ("cp949", "서울 똠방"),
        ("euc-kr", "부산"),
        ("cp1252", "España, 25 €"),
        ("utf-8", "\x1b[1m가"),
    ],
)
def test_encodings_are_detected(opened, encoding, label):
    people = [*LABELS[:4], label]
    assert labels(opened(render(labels=people).encode(encoding))) == people


@pytest.mark.parametrize("encoding", ["utf-8", "cp949"])
def test_detection_on_a_block_that_ends_inside_a_letter(opened, monkeypatch, encoding):
    people = ["서울특별시", "부산광역시", "대구", "인천", "제주도"]
    for size in range(60, 80):
        monkeypatch.setattr(blocks, "BLOCK_BYTES", 8 * size)
        assert labels(opened(render(labels=people).encode(encoding))) == people


def test_a_late_accent_sets_the_encoding(opened, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 50_000)
    text = CLEAN + "Al,1,2,3\n" * 20_000 + "José,1,2,3\n"
    assert labels(opened(text.encode("cp1252")))[-1] == "José"


@pytest.mark.parametrize("encoding", ["utf-8", "cp949", "utf-16"])
@pytest.mark.parametrize("size", [251, 256, 333])
def test_blocks_split_no_letter_and_no_quoted_cell(opened, monkeypatch, encoding, size):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", size)
    people = ["가나다", 'two\nlines, "quoted"', "c", "라", "e"]
    header, body = render(labels=people, end="\r\n").split("\n", 1)
    table = opened(f"{header}\n{body * 40}".encode(encoding), encoding=encoding)
    np.testing.assert_array_equal(values(table), np.tile(VALUES, (40, 1)))
    assert labels(table) == people * 40
    assert [row for batch in table.batches(NAMES) for row in batch.rows] == list(range(2, 202))


def test_a_label_may_be_very_long(opened):
    people = ["x" * 3_000_000, *LABELS[1:]]
    assert labels(opened(render(labels=people))) == people


def test_gzip(opened):
    np.testing.assert_array_equal(values(opened(gzip.compress(CLEAN.encode()), "t.csv.gz")), VALUES)


@pytest.mark.parametrize("mark", ["", " ", "NA", "n/a", "NaN", "null", ".", "-", "***", "#DIV/0!"])
def test_usual_marks_are_gaps(opened, mark):
    expected = np.where(VALUES == 90, np.nan, VALUES)
    np.testing.assert_array_equal(values(opened(CLEAN.replace("90.0", mark))), expected)


def test_a_code_for_a_gap_matches_in_any_spelling(opened):
    table = opened("a;b\n-200;1,5\n2;-200,0\n3;refused\n", na=["-200", "refused"])
    np.testing.assert_array_equal(
        values(table, ["a", "b"]), [[np.nan, 1.5], [2, np.nan], [3, np.nan]]
    )


def test_blank_cells_are_a_row_and_a_blank_line_is_not(opened):
    table = opened("a,b,c\n1,2,3\n,,\n\n,,9\n4,5,6\n")
    assert [batch.rows.tolist() for batch in table.batches(["b"])] == [[2, 3, 5, 6]]
    assert table.blank_lines == 1


def test_short_rows_end_in_gaps_and_are_noted(opened):
    table = opened(CLEAN.replace(",869.0", ""))
    np.testing.assert_array_equal(values(table), np.where(VALUES == 869, np.nan, VALUES))
    assert "row 3" in table.notes["short"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('a,b\n"1,395",2\n"2,070",3\n', [1395, 2070]),
        ("a\tb\n1,395\t2\n869\t3\n", [1395, 869]),
        ("a;b\n1.395;2\n869;3\n", [1395, 869]),
        ("a,b\n1.395,2\n869,3\n", [1.395, 869]),
        ("a\tb\n1.395\t2\n2.070\t3\n", [1.395, 2.07]),
        ("a;b\n1,395;2\n0,070;3\n", [1.395, 0.07]),
        ("a;b\n1,395;2,5\n2,070;3\n", [1.395, 2.07]),
        ('a,b\n"12,34,567",2\n5,3\n', [1234567, 5]),
    ],
)
def test_one_group_of_three_digits(opened, text, expected):
    assert values(opened(text), ["a", "b"])[:, 0].tolist() == expected


@pytest.mark.parametrize(
    "text", ["a;b\n1,395;2\n2,070;3\n", "a\tb\n1,395\t2\n2,070\t3\n", "a;b\n1,395;2,5\n869;3\n"]
)
def test_an_ambiguous_mark_is_refused_until_it_is_given(opened, text):
    with pytest.raises(ValueError, match=r"row 2, column 'a': '1,395' may .* --decimal"):
        values(opened(text), ["a", "b"])
    assert values(opened(text, decimal=","), ["a"])[0] == 1.395
    assert values(opened(text, decimal="."), ["a"])[0] == 1395


def test_a_decimal_mark_first_seen_in_a_later_block(opened, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 256)
    assert values(opened("a;b\n" + "1;2\n" * 200 + "1,5;2\n"), ["a", "b"])[-1].tolist() == [1.5, 2]


@pytest.mark.parametrize(
    ("text", "names", "n_rows"),
    [
        ("1,3\n3,1\n4,3\n", ["x0", "x1"], 3),
        ("1,5;3,1\n3,2;1,0\n4,1;3,3\n", ["x0", "x1"], 3),
        (",,5\n7,3,4\n3,1,9\n5,2,1\n", ["x0", "x1", "x2"], 4),
        ("Ann,7,3\nBo,3,1\n", ["x0", "x1", "x2"], 2),
        ("city,2019,2020\nA,7,3\nB,3,1\n", ["city", "2019", "2020"], 2),
        ("Title\nn,a,a,a\nA,1,2,3\nB,2,1,5\n", ["n", "a", "a (2)", "a (3)"], 2),
        ("Samples,2\nRate,10\n\nt,x\n1,2\n2,5\n", ["t", "x"], 2),
        ('"1" "2"\n"1" .5 .2\n"2" .1 .7\n', ["column 1", "1", "2"], 2),
        ("0,1,2\n7,3,4\n3,1,9\n", ["0", "1", "2"], 2),
        ('"a","b"\n"r1",7,3\n"r2",3,1\n', ["column 1", "a", "b"], 2),
        ('a,a," b\nc "\n7,3,4\n3,1,9\n', ["a", "a (2)", "b c"], 2),
        ("a,b,c\n,,1\n,,2\n7,3,4\n3,1,9\n5,5,5\n", ["a", "b", "c"], 5),
    ],
)
def test_headers(opened, text, names, n_rows):
    table = opened(text)
    assert table.names == names
    assert len(values(table, names[-1:])) == n_rows


def test_a_doubtful_header_is_refused_until_it_is_given(opened):
    text = "400,410,420\n7,3,4\n3,1,9\n"
    with pytest.raises(ValueError, match="names or data: add --header-row 1"):
        opened(text)
    assert opened(text, header_row=1).names == ["400", "410", "420"]
    assert values(opened(text, header_row=0), ["x0"]).ravel().tolist() == [400, 7, 3]


@pytest.mark.parametrize(
    ("content", "dialect", "message"),
    [
        ("", {}, "is empty"),
        (",,\n,,\n", {}, "is empty"),
        (HEADER + "\n", {}, "no rows"),
        (CLEAN.replace("90.0", "9O"), {}, "row 4, column 'weight': '9O' is not a number"),
        ("T\n\n" + CLEAN.replace("90.0", "-inf"), {}, "row 6, column 'weight': '-inf' is infinite"),
        (CLEAN.replace("90.0", "1e999"), {}, "row 4, column 'weight': 'inf' is infinite"),
        (CLEAN.replace("90.0", "90%"), {}, "column 'weight': '65.0' is in another unit"),
        (CLEAN.replace("90.0", "$90").replace("71.0", "€71"), {}, "row 5, .* another unit"),
        (CLEAN.replace("90.0", '"90,5"'), {}, "row 4, column 'weight': '90,5' does not fit"),
        (CLEAN.replace('"', ""), {}, "row 3: 5 cells under 4 names"),
        (CLEAN.replace("477.0", '"477'), {}, "row 5: a quote is misplaced or never closed"),
        (CLEAN.replace("Cy", "가").encode("cp949"), {"encoding": "utf-8"}, "set --encoding"),
        (CLEAN, {"encoding": "klingon"}, "unknown encoding"),
        (CLEAN, {"header_row": 99}, "check --header-row"),
        (b"PK\x03\x04....", {}, "save it as CSV"),
    ],
)
def test_bad_files_are_refused_with_the_cause(opened, content, dialect, message):
    with pytest.raises(ValueError, match=message):
        values(opened(content, **dialect))


def test_parquet_reads_numbers_of_any_type(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "BATCH_CELLS", 1)
    columns = {
        "i": pa.array([1, None, 3] * 100, pa.int16()),
        "f": pa.array([0.5, 1.5, None] * 100, pa.float32()),
        "s": ["1,000", "NA", "2.5"] * 100,
    }
    pq.write_table(pa.table(columns), tmp_path / "t.pq")
    table = open_table(tmp_path / "t.pq", Dialect())
    expected = [[1, 0.5, 1000], [np.nan, 1.5, np.nan], [3, np.nan, 2.5]] * 100
    np.testing.assert_array_equal(values(table, ["i", "f", "s"]), expected)
    assert values(table, ["f"]).dtype == np.float32


@pytest.mark.parametrize("dtype", ["<f4", ">f8", "<i4"])
def test_npy(tmp_path, monkeypatch, dtype):
    monkeypatch.setattr(matrix, "BATCH_CELLS", 6)
    stored = np.asfortranarray(VALUES.astype(dtype))
    np.save(tmp_path / "t.npy", stored)
    table = open_table(tmp_path / "t.npy", Dialect())
    np.testing.assert_array_equal(values(table, ["x2", "x0"]), stored[:, [2, 0]])
    assert labels(table, "x1") == stored[:, 1].tolist()


def test_npy_must_be_a_matrix(tmp_path):
    np.save(tmp_path / "t.npy", np.zeros(3))
    with pytest.raises(ValueError, match=r"shape \(3,\)"):
        open_table(tmp_path / "t.npy", Dialect())


def test_names_match_whatever_their_case_and_spacing():
    finder = NameFinder(["Blood Sugar", "총 콜레스테롤", "a", "A", "x, y"])
    found = finder.many(["blood_sugar,총콜레스테롤", "A", "X,Y"])
    assert found == ["Blood Sugar", "총 콜레스테롤", "A", "x, y"]
    with pytest.raises(ValueError, match="did you mean 'Blood Sugar'"):
        finder.one("blod sugar")
    with pytest.raises(ValueError, match="could be any of a, A"):
        finder.one(" a")


@pytest.mark.parametrize("n_rows", [2, 30, 1000])
@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        *(("cp949", words) for words in ("남 여", "남 남", "A형 B형", "예 아니오")),
        *(("cp1252", words) for words in ("José Ana", "°C K", "µg mg", "ação £")),
        *(("utf-8", words) for words in ("남 여", "ação £", "½ ¼")),
    ],
)
def test_a_word_or_two_among_digits_show_the_encoding(opened, encoding, words, n_rows):
    people = words.split() * (n_rows // 2)
    text = "name,x,y\n" + "".join(f"{name},{i % 13}.25,{i}\n" for i, name in enumerate(people))
    assert labels(opened(text.encode(encoding))) == people
