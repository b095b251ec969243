"""Parsing of text tables in the dialects that users and instruments write."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from solopix import SolopixError
from solopix.common.io import text_tables
from solopix.common.io.arrays import read_array, read_array_with_names

property_settings = settings(max_examples=200, derandomize=True, database=None, deadline=None)


@pytest.fixture(scope="module")
def read_table(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "table.csv"

    def write_and_read(text, **options):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_array_with_names(path, "buckets", **options)[0]

    return write_and_read


@property_settings
@given(
    seed=st.integers(0, 999),
    width=st.sampled_from([1, 2, 3, 12]),
    marks=st.sampled_from([",.", ";.", ";,", "\t.", "\t,", " .", " ,"]),
    number_format=st.sampled_from(["{!r}", "{:.17e}", '"{!r}"']),
    title_lines=st.sampled_from([[], ["Scan 3, steel", ""], ["# 2 kHz"], ["Operator{}Ada", "Gain{}10", ""]]),
    counter_format=st.sampled_from([None, "{}", "0.{:03}", "2026-03-01T10:00:{:02}"]),
    footer_lines=st.sampled_from([[], [""], ["{}{}"], ["End of data"]]),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    byte_order_mark=st.sampled_from(["", "\ufeff"]),
    has_empty_line=st.booleans(),
)
def test_common_dialects_parse_to_the_same_values(
    read_table,
    seed,
    width,
    marks,
    number_format,
    title_lines,
    counter_format,
    footer_lines,
    line_end,
    byte_order_mark,
    has_empty_line,
):
    values = np.random.default_rng(seed).normal(0, 900, (20, width))
    separator, decimal_mark = marks
    rows = [[counter_format.format(index)] if counter_format else [] for index in range(20)]
    rows = [
        [*row, *map(number_format.format, numbers)]
        for row, numbers in zip(rows, values.tolist(), strict=True)
    ]
    lines = [separator.join(cell.replace(".", decimal_mark) for cell in row) for row in rows]
    names = [f"U{index}" for index in range(width)]
    header = separator.join(["Zeit", *names] if counter_format else names)
    # In a single column, an empty line is an empty cell.
    empty_lines = [""] if has_empty_line and len(rows[0]) > 1 else []
    lines = [*title_lines, header, *lines[:9], *empty_lines, *lines[9:], *footer_lines]
    text = byte_order_mark + line_end.join(lines).replace("{}", separator)
    assert np.array_equal(
        read_table(text, decimal="comma" if decimal_mark == "," and len(rows[0]) == 1 else None), values
    )


@property_settings
@given(st.text('0123456789,.;-e "\t\n#a\0', max_size=60))
def test_arbitrary_text_parses_or_raises_a_one_line_error(read_table, text):
    try:
        assert read_table(text).dtype == float
    except SolopixError as error:
        assert "\n" not in str(error)
        assert "damaged" not in str(error)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1,5\n-0,25\n", [[1.5], [-0.25]]),
        ("1,5\n3\n2,5\n", [[1.5], [3], [2.5]]),
        ('"1.5","2"\n"3","4"\n', [[1.5, 2], [3, 4]]),
        ("ch1,ch2\n7,5\n2,5\n", [[7, 5], [2, 5]]),
        ("1.234,5;−2\n1\xa0000,25;3\n", [[1234.5, -2], [1000.25, 3]]),
        ('"1,234.5",2\n0.5,3\n', [[1234.5, 2], [0.5, 3]]),
        (",0,1\n0,5.5,6\n1,7,8\n", [[0, 5.5, 6], [1, 7, 8]]),
        ("Time (s),Signal\ns,V\n0,4.5\n1,3\n", [[4.5], [3]]),
        ("Version\t2\nX0\t0,0\n***End***\t\nX\tV\tComment\n" + "\t-1,5\n" * 9, [[-1.5]] * 9),
        ("# time signal\n0 4.5\n1 3\n", [[4.5], [3]]),
        ("frame,a\n0,1.5\n1,2\n0,3\n1,4\n", [[[1.5], [3]], [[2], [4]]]),
    ],
)
def test_unambiguous_dialect_is_detected(read_table, text, expected):
    assert read_table(text).tolist() == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("7,5\n2,5\n", "one number or two.*`decimal"),
        ("1.234;5\n2.345;6\n", "thousands.*`decimal"),
        ("1.5\n2.5\nlamp off\n3.5\n", "line 3: 'lamp'"),
        ("a,b\nabout 1.5,2\n3.5,4\n5.5,6\n", "line 2"),
        ("a,b\n1.5,2\n3.5,4\nMean,3\n", "line 4: 'Mean'"),
        ("a,b\n1.5,(2)\n3.5,(4)\n", r"line 2: '\(2\)'"),
        ("1.5,2\n3.5,4\n5.5,6\n7.5\n", "line 4: it has 1 cell"),
        ("pattern,a\n1,2.5\n0,3\n", "Sort the rows"),
        ("time,signal\n0.5,\n1.5,\n", "no numbers beside 'time'"),
        ("time,signal\n", "no rows of numbers"),
        ("µ\n1\n".encode("cp1252"), "not UTF-8"),
        ("1\n2\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_invalid_or_ambiguous_table_reports_the_cause(read_table, text, cause):
    with pytest.raises(SolopixError, match=cause):
        read_table(text)


@pytest.mark.parametrize("cell", ['""', "ERR", "#N/A", "#DIV/0!", "NaN", "OVLD", "Overflow", "-nan(ind)"])
@pytest.mark.parametrize("index", [0, 5, 11])
@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("", "{cell}"),
        ("signal\n", "{cell}"),
        ("", "{index}.5,{cell}"),
        ("time;signal\n", "{index};{cell}"),
        ("date,signal\n", "2026-03-01T10:00:{index:02},{cell}"),
        ("X\tV\tComment\n", "\t{cell}"),
    ],
)
def test_invalid_cell_is_nan_in_its_row(read_table, header, row, index, cell):
    expected = np.random.default_rng(0).normal(size=12)
    cells = list(map(str, expected))
    cells[index] = cell
    expected[index] = np.nan
    text = header + "".join(row.format(index=number, cell=cell) + "\n" for number, cell in enumerate(cells))
    assert np.array_equal(read_table(text).ravel(), expected, equal_nan=True)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a\n\n1.5\n\n\n0.5\n2\n\n", [1.5, np.nan, np.nan, 0.5, 2]),
        ("1.5\r\r\n0.5\r\r\n2\r\r\n", [1.5, 0.5, 2]),
        ("1.5\n0.5\n\n# second half\n2\n", [1.5, 0.5, 2]),
        ("1.5,2\n,\n0.5,1\n3,4\n,\n", [1.5, 2, np.nan, np.nan, 0.5, 1, 3, 4]),
        ("time,a\n0,2.5\n,\n1,1.5\n2,3\n", [2.5, 1.5, 3]),
        ("time,a\n0,2.5\n1,saturated\n2,3\n", [2.5, np.nan, 3]),
        ("X\tV\tComment\n1.5\t2\tlamp on\n0.5\t1\n3\t4\n", [1.5, 2, 0.5, 1, 3, 4]),
        ("1.5\tlamp on\n0.5\n3\n2\n", [1.5, 0.5, 3, 2]),
        ("1.5,\n\n0.5,\n3.5,\n", [1.5, np.nan, 0.5, 3.5]),
        ("time,a\n-,-\n0,2.5\n1,1.5\n", [2.5, 1.5]),
        ("3 samples\n1.5\n0.5\n3\n", [1.5, 0.5, 3]),
    ],
)
def test_empty_lines_and_comments_preserve_row_indices(read_table, text, expected):
    assert np.array_equal(read_table(text).ravel(), expected, equal_nan=True)


def test_empty_cells_are_kept_at_chunk_boundaries(read_table, monkeypatch):
    monkeypatch.setattr(text_tables, "_CHUNK_CHARACTERS", 100)
    expected = np.random.default_rng(0).random(300)
    expected[3:-1:7] = np.nan
    text = "\n".join(map(str, expected)).replace("nan", "")
    assert np.array_equal(read_table(text).ravel(), expected, equal_nan=True)


def test_decimal_and_selection_override_detection(read_table):
    assert read_table("7,5\n2,5\n", decimal="comma").tolist() == [[7.5], [2.5]]
    assert read_table("7,5\n2,5\n", decimal="point").tolist() == [[7, 5], [2, 5]]
    assert read_table("id,a,b\nx,1.5,2\ny,3,4\n", selection="B,1").tolist() == [[2, 1.5], [4, 3]]


def test_chunked_parsing_preserves_values_and_line_numbers(tmp_path, monkeypatch):
    monkeypatch.setattr(text_tables, "_CHUNK_CHARACTERS", 500)
    path = tmp_path / "long.txt"
    values = np.random.default_rng(0).random((300, 2))
    np.savetxt(path, values)
    assert np.array_equal(read_array(path, "buckets"), values)
    path.write_text(path.read_text() + "1 2x\n")
    with pytest.raises(SolopixError, match="line 301"):
        read_array(path, "buckets")
