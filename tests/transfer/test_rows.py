"""Users' CSV, TSV, JSON and JSON Lines."""

import csv
import gzip
import io
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import crux
from crux import InvalidInput, LimitExceeded, NotFound, limits
from crux.transports import data
from tests.transfer.conftest import imported, values

CLEAN = """\
id,name,zip,age,score,joined,active
007,"Müller, Zoë",01234,1500,1234.5,2024-03-14,true
12,Kim,90210,,-0.25,2024-11-02,false
"""
GERMAN = """\
id;name;zip;age;score;joined;active
007;Müller, Zoë;01234;1.500;1.234,5;14.03.2024;TRUE
12;Kim;90210;;-0,25;02.11.2024;FALSE
"""
NAMES = CLEAN.split()[0].split(",")
ROWS = [
    dict(
        zip(NAMES, ["007", "Müller, Zoë", "01234", 1500, 1234.5, "2024-03-14", True], strict=True)
    ),
    dict(zip(NAMES, ["12", "Kim", "90210", None, -0.25, "2024-11-02", False], strict=True)),
]
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)

SAVED = {
    "clean.csv": CLEAN,
    "excel.CSV": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "mac.csv": CLEAN.replace("\n", "\r").rstrip(),
    "german.csv": GERMAN,
    "french.csv": GERMAN.replace("1.500", "1\u202f500").replace("1.234", "1\u00a0234"),
    "tabs.txt": GERMAN.replace(";", "\t"),
    "declared.csv": "sep=;\n" + GERMAN,
    "american.csv": CLEAN.replace("1500", '"1,500"')
    .replace("2024-03-14", "3/14/2024")
    .replace("2024-11-02", "11/2/2024"),
    "months.csv": CLEAN.replace("2024-03-14", "14 Mar 2024").replace("2024-11-02", "2-Nov-2024"),
    "exponent.csv": CLEAN.replace("1234.5", "1.2345E+03"),
    "title.csv": "Our people,,,,,,\n,,,,,,\n" + CLEAN,
    "bare-title.csv": "People; all of them\n" + CLEAN,
    "details.csv": "Exported,2024-12-01\nBy,Kim\n\n" + CLEAN,
    "gaps.csv": "\n" + CLEAN.replace("\n12", "\n\n  \n,,,,,,\n12") + ",,,,,,\n\n",
    "margins.csv": "".join(f",,{line},\n" for line in CLEAN.splitlines()),
    "spaces.csv": CLEAN.replace("name,", "name , ").replace("007,", " 007 , "),
    "joined.csv": CLEAN.replace("\n12", f"\n\ufeff{','.join(NAMES)}\n12"),
    "double-spaced.csv": CLEAN.replace("\n", "\r\r\n"),
    "decomposed.csv": CLEAN.replace("ë", "e\u0308"),
    "packed.csv.gz": gzip.compress(CLEAN.encode()),
    "rows.jsonl": LINES,
    "windows.ndjson": LINES.replace("\n", "\r\n \r\n").encode("utf-8-sig"),
    "lines.json": LINES,
    "array.json": json.dumps(ROWS, indent=2).encode("utf-8-sig"),
    "array.jsonl": json.dumps(ROWS),
}


@pytest.fixture
def store(opened):
    return opened()


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_it_is_really_saved_imports_like_a_clean_one(store, saved, name):
    data.import_from(store, path := saved(SAVED[name], name))
    imported(store.namespace("piped"), path.read_bytes())
    for place in store, store.namespace("piped"):
        assert repr(values(place)) == repr({row["id"]: row for row in ROWS})


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_is_refused_until_it_is_named(store, saved, encoding):
    path = saved(GERMAN.encode(encoding))
    with pytest.raises(InvalidInput, match=r"is not utf-8 text.*--encoding"):
        data.import_from(store, path)
    data.import_from(store, path, encoding=encoding)
    assert list(values(store).values()) == ROWS


def column(store, cells, separator=",", **options):
    rows = "".join(f'{n}{separator}"{cell}"\n' for n, cell in enumerate(cells))
    imported(store, f"id{separator}x\n{rows}".encode(), **options)
    return [value["x"] for value in values(store).values()]


@pytest.mark.parametrize(
    "cells",
    [
        ["1", "2", "007"],
        ["1", "2", "+4712345678"],
        ["1", "2", "1234567890123456789"],
        ["12E3", "1e5"],
        ["555 123 456", "612 345 678"],
        ["192.168.100.200", "172.217.168.206", "10.0.0.1"],
        ["NA", "NA"],
        ["1_000", "٣", "NaN", "1e+999"],
        ["$5", "12%", "1.2.3", "2024.1.5"],
        ["=1+1", "N/A", "null"],
        ["2024-03-14T10:00:00+02:00"],
        ["  indented\nand more "],
        ["Total", "apples"],
        ["x" * 200_000],
    ],
    ids=lambda cells: cells[-1][:20],
)
def test_text_that_a_number_or_date_would_not_give_back_stays_text(store, cells):
    assert column(store, cells) == cells


def test_a_column_may_spell_its_numbers_or_times_in_several_ways(store):
    numbers = column(store.namespace("n"), ["+1.5", "-2", "1 500", "123 456 789"])
    assert numbers == [1.5, -2, 1500, 123_456_789]
    times = ["2024-03-14 10:00:00", "2024-03-14 10:00:01.25", "2024-03-14T10:00:02"]
    assert column(store.namespace("t"), times) == [time.replace(" ", "T") for time in times]


def test_no_row_is_passed_over_unsaid(store):
    assert imported(store.namespace("titled"), SAVED["details.csv"].encode()).passed_over == 2
    moved = imported(store, b",city\r\r\nx,Oslo\r\r\ny,Lima\r\r\n", id="index")
    assert (moved.passed_over, list(values(store))) == (0, ["x", "y"])
    wide = imported(store, b"id,2019,2020-01\nNorway,1,2")
    assert list(wide.columns) == ["id", "2019", "2020-01"]


@pytest.mark.parametrize(
    "footer", ["Total,5", ",\nSource: our own,", "Total,5\n\nSource: our own,\nNot audited,"]
)
def test_what_is_under_a_table_is_left_out_or_taken_as_told(store, footer):
    rows = f"Sales\nid,n\na,5\n{footer}\n".encode()
    with pytest.raises(InvalidInput, match="totals or notes") as refusal:
        imported(store, rows, header_line=2)
    without, whole = map(int, re.findall(r"--last-line (\d+)", str(refusal.value)))
    imported(store, rows, header_line=2, last_line=without)
    assert values(store) == {"a": {"id": "a", "n": 5}}
    imported(store, rows, header_line=2, last_line=whole, replace=True)
    assert values(store).keys() == {"a", *re.findall(r"(.+),", footer)}


@pytest.mark.parametrize("delimiter", [None, "tab", "\\t"])
def test_quotes_may_be_only_text(store, delimiter):
    texts = ['"Hello" he said', '"open', '5" disk']
    rows = "".join(f"{text}\t{n}\n" for n, text in enumerate(texts))
    with pytest.raises(InvalidInput, match=r"line 2: .*--unquoted"):
        imported(store, file := f"x\tid\n{rows}".encode(), delimiter=delimiter)
    imported(store, file, delimiter=delimiter, unquoted=True)
    assert [value["x"] for value in values(store).values()] == texts


@pytest.mark.parametrize(
    ("cells", "separator", "message", "option", "expected"),
    [
        (["1", "1.234"], ";", "line 3 .* 1.234 or 1234", {"decimal": ","}, [1, 1234]),
        (["1,234"], "\t", "line 2 .* 1234 or 1.234", {"decimal": ","}, [1.234]),
        (["1,2", "3,4"], ",", "--decimal ','", {"types": {"x": "text"}}, ["1,2", "3,4"]),
        (["01/02/2024"], ",", "2024-02-01 or 2024-01-02", {"types": {"x": "mdy"}}, ["2024-01-02"]),
        (["n/a", "1", "2"], ",", "line 2 has 'n/a'", {"null": ["n/a"]}, [None, 1, 2]),
        (["NA", "NA", "2"], ",", "line 2 has 'NA'", {"null": ["NA"]}, [None, None, 2]),
        (["1", "2", "2a"], ",", "line 4 has '2a'", {"types": {"X": "text"}}, ["1", "2", "2a"]),
    ],
)
def test_what_is_ambiguous_is_named_and_an_option_settles_it(
    store, cells, separator, message, option, expected
):
    with pytest.raises(InvalidInput, match=message):
        column(store, cells, separator)
    assert column(store, cells, separator, **option) == expected


@pytest.mark.parametrize(
    ("type", "cells", "expected"),
    [
        ("number", ["007", "1.5"], [7, 1.5]),
        ("json", ["[1]", "{}"], [[1], {}]),
        ("serial", ["45365", "45365.75"], ["2024-03-14", "2024-03-14T18:00:00"]),
        ("mdy", ["1/2/2024 12:05 AM"], ["2024-01-02T00:05:00"]),
        ("boolean", ["True"], [True]),
    ],
)
def test_a_column_is_read_as_the_type_it_is_given(store, type, cells, expected):
    with pytest.raises(InvalidInput, match=f"line {len(cells) + 2}: 'what' for 'x' is not"):
        column(store, [*cells, "what"], types={"x": type})
    assert column(store, cells, types={"x": type}) == expected


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", 'id,x\n1,"two\nlines"\n\n2,b,c\n', "line 5: it has 3 cell"),
        ("a.csv", "id,x\n1,a\n2", "line 3: it has 1 cell"),
        ("a.csv", 'id,x\n1,"open\n2,b\n', "line 2: its quotes"),
        ("a.csv", "id,x,x\n1,a,b", "line 1: two columns are called 'x'"),
        ("a.csv", "Who,,,What\nid,a,b,c\n1,2,3,4", "line 2: .* no name in line 1"),
        ("a.csv", "id,n\n1,5\nTotal,5\n", "line 3: .* totals"),
        ("a.csv", "id,n\n1,5\n\n,5\n", "line 4: it has no 'id'"),
        ("a.csv", "id,n\n1,5\n1,6\n", "line 3: the key '1' comes twice"),
        ("a.csv", b"id,x\n1,a\n2,caf\xe9\n", "line 3: it is not utf-8"),
        ("a.csv", "1,Kim\n2,Mei\n", "line 1: this looks like data"),
        ("a.csv", "Kim,34\nMei,28\n", "line 1: this looks like data .* '34'"),
        ("a.csv", "kim@example.com,Kim\nmei@example.com,Mei", "line 1: this looks like data"),
        ("a.csv", "# made by us, today\nid,name\na,Kim", "line 1: .* a comment"),
        ("a.csv", "name,age,\nKim,34,\n,,\nLee,40,new\nAnn,22,", "line 4: this looks like data"),
        ("a.csv", "tags\na;b;c\nd;e;f\n", "line 2: .* --delimiter"),
        ("a.csv", " \n", "is empty"),
        ("a.csv", ",,\n", "no table"),
        ("a.xlsx", b"PK\3\4", "save its sheet as CSV"),
        ("a.jsonl", '{"id": 1}\n\n{"id": 2,}\n', "line 3: .* is not JSON"),
        ("a.jsonl", '{"id": 1}\n[]\n', "line 2: a document is a JSON object"),
        ("a.jsonl", '{"n": 1}\n{"id": "a"}\n', "line 2: it has 'id', but .* --id"),
        ("a.jsonl", '{"_id": {"$oid": "65f"}}\n', "line 1: a key must be .* --id"),
        ("a.jsonl", '{"id": %s}' % ("9" * 2000), "line 1: a key"),
        ("a.jsonl", '{"id": 1.5}\n', "line 1: a key must be a string"),
        ("a.jsonl", '{"x": "\\ud800"}\n', "line 1: .* surrogate"),
        ("a.json", '[{"id": 1},\n {"id": 2},\n]', "line 3: .* is not JSON"),
        ("a.json", '[{"id": 1}, {"id": 2, "n": 1e999}]', "item 2: .* inf"),
        ("a.json", '{"items": [{"id": 1}]}', "one object with no id"),
        ("a.json", "[" * 50_000, "nests deeper"),
    ],
    ids=lambda item: str(item)[:24],
)
def test_a_bad_file_is_refused_with_its_row(store, saved, name, content, message):
    with pytest.raises(InvalidInput, match=message):
        data.import_from(store, saved(content, name))
    assert values(store) == {}


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (CLEAN, {"text": ["nome"]}, "no column 'nome'"),
        (LINES, {"text": ["nome"]}, "no row has the field 'nome'"),
        (LINES, {"types": {"age": "text"}}, "does not apply"),
        (CLEAN, {"types": {"age": "int"}}, "is one of"),
        (CLEAN, {"encoding": "base64"}, "no encoding"),
        (CLEAN, {"header_line": 9}, "no table"),
        (CLEAN, {"replace": "no"}, "True or False"),
        (CLEAN, {"id": 0}, "takes strings"),
        ('{"v": [1, 2]}\n{"v": [1]}', {"vector": "v"}, "line 2: .* 2 dimensions"),
    ],
)
def test_an_option_that_does_not_fit_is_refused(store, content, options, message):
    with pytest.raises(InvalidInput, match=message):
        imported(store, content.encode(), **options)


def test_what_is_no_file_or_too_long_is_refused(store, tmp_path, monkeypatch):
    with pytest.raises(NotFound):
        data.import_from(store, tmp_path / "absent.csv")
    for source in tmp_path, io.StringIO("id"), b"id\n1":
        with pytest.raises(InvalidInput):
            data.import_from(store, source)
    monkeypatch.setattr(limits, "IMPORT_BYTES", limits.MIB)
    for content in b"x" * 2 * limits.MIB, b"[" + b"{},\n" * limits.MIB:
        with pytest.raises(LimitExceeded):
            imported(store, content)


def test_rows_without_an_id_are_numbered_under_their_files_name(store, saved):
    data.import_from(store, saved(",city\n0,Oslo\n1,Oslo", "pandas.csv"))
    data.import_from(store, saved("Who,,What\nid,a,b\n1,2,3", "x.csv"), header_line=2, id="")
    data.import_from(store, saved("note\none, two\nthree", "list.tsv"))
    data.import_from(store, saved("tags\na;b\nc;d"), delimiter=",")
    assert values(store) == {
        "list-00000001": {"note": "one, two"},
        "list-00000002": {"note": "three"},
        "pandas-00000001": {"index": 0, "city": "Oslo"},
        "pandas-00000002": {"index": 1, "city": "Oslo"},
        "rows-00000001": {"tags": "a;b"},
        "rows-00000002": {"tags": "c;d"},
        "x-00000001": {"id": 1, "a": 2, "b": 3},
    }


def test_files_whose_names_start_alike_keep_their_rows_apart(store, saved):
    data.import_from(store, saved("city\nOslo", "sales.2023.csv"))
    data.import_from(store, saved(gzip.compress(b"city\nLima"), "sales.2024.csv.gz"), replace=True)
    assert list(values(store)) == ["sales.2023-00000001", "sales.2024-00000001"]


def test_rows_are_searched_by_the_fields_named_and_keep_when_they_were_created(store, clock):
    rows = b'sku,title,v\n01,red hat,"[1, 0]"\n02,blue hat,"[0, 1]"\n03,,'
    options = {"id": "sku", "text": ["title"], "vector": "v"}
    imported(store, rows, **options)
    created = store.now()
    clock.advance(5)
    assert imported(store, rows, **options, replace=True).replaced == 3
    [hit] = store.search("blue", mode="keyword")
    assert (hit.key, hit.value) == ("02", {"sku": "02", "title": "blue hat"})
    assert (hit.created_at, hit.updated_at) == (created, store.now())
    assert store.search(vector=[1, 0.1])[0].key == "01"


WORDS = st.text('ab ,;\t|"\n', max_size=6).map(lambda text: f"<{text}>")
NUMBERS = st.integers(-(10**14), 10**14) | st.floats(allow_nan=False, allow_infinity=False)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(WORDS, NUMBERS | st.none(), WORDS), min_size=1, max_size=5),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_a_csv_writer_wrote_is_read_back(rows, delimiter, quoting):
    writer = csv.writer(file := io.StringIO(), delimiter=delimiter, quoting=quoting)
    writer.writerows([("a", "n", "b"), *rows])
    with crux.open() as store:
        imported(store, file.getvalue().encode(), decimal=".")
        assert [tuple(value.values()) for value in values(store).values()] == rows
