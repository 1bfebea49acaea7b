import csv
import math
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from facespace.errors import DataError, FacespaceError, LimitError, RequestError
from facespace.names import natural_key, person_name
from facespace.tables import read_table, write_table

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("tables") / "t.csv"


def read(path, content, max_rows=100):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    table = read_table(path, required=("name", "x"), aliases={"who": "name"}, max_rows=max_rows)
    return [(row["name"], table.number(row, "x")) for row in table]


@pytest.mark.parametrize(
    "content",
    [
        "name,x\n007,1.5\nNA,-2\n",
        "\ufeffname,x\r\n007,1.5\r\nNA,-2",
        "name,x\t\n007,1.5\t\nNA,-2\n",
        "name,x\r007,1.5\rNA,-2\r",
        "sep=;\nName;X\n007;1,5\nNA;-2\n",
        "name\tx\n007\t1,5\nNA\t−2\n",
        "My faces,,\n,,\n NAME , X ,\n\n007 , 1.5,\n,,\nNA,-2,\n",
        '"x","note","who"\n"1,5","a, b\nc","007"\n-2e0,,NA\n',
        "name,x\n007,1.5\nname,x\nNA,-2\n",
        "who,name,x\nme,007,1.5\nme,NA,-2\n",
    ],
)
def test_spreadsheet_forms_give_the_same_rows(path, content):
    assert read(path, content) == [("007", 1.5), ("NA", -2)]


@pytest.mark.parametrize(
    ("content", "value"),
    [
        ("name,x\na,1.234\n", 1.234),
        ("name;x\na;1,234\n", 1.234),
        ("name;x\na;1.234\nb;0.5\n", 1.234),
        ("name;x\na;1.234\nb;0,5\n", 1234),
        ("name;x\na;1.234,5\n", 1234.5),
        ('name,x\na,"1,234.5"\n', 1234.5),
        ('name,x\na,"1,234"\nb,"0,5"\n', 1.234),
        ('name,x\na,1.234\nb,"0,5"\n', 1.234),
        ("name;x\na;1\xa0234,5\n", 1234.5),
        ("name;x\na;1,5E-03\n", 0.0015),
        ("name,x\na,-inf\n", -math.inf),
    ],
)
def test_numbers(path, content, value):
    assert read(path, content)[0][1] == value


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("name;x\na;1.234\n", r"line 2: x is 1\.234.*decimals or thousands"),
        ('name,x\na,"1,234"\n', "decimals or thousands"),
        ("name,x\n\na,1,5\n", "line 3: has 3 values"),
        ("name,x,\na,1,5\n", "has 3 values"),
        ("name,x\na,1_0\n", "not a number"),
        ("name,x\na,1.2.3\n", "not a number"),
        ("name,x\na\n", "not a number"),
        ('name,x\n"a,1\nb,2\n', "line 2.*quotation mark"),
        ("name,x,X\na,1,2\n", "more than one column"),
        ("name,y\na,1\n", "no column named x"),
        ("", "is empty"),
        ("name,x\né,1\n".encode("cp1252"), "CSV UTF-8"),
        ("name,x\na,1\n".encode("utf-16"), "CSV UTF-8"),
    ],
)
def test_what_cannot_be_read_surely_is_refused(path, content, message):
    with pytest.raises(DataError, match=message):
        read(path, content)


@pytest.mark.parametrize("fault", ["a,high", "a,1,2", '"a,1'])
def test_a_fault_far_down_is_reported_with_its_line(path, fault):
    content = 'Title\r\nname,x\r\n"two\r\nlines",1\r\n\r\n' + "a,1\r\n" * 5000 + fault
    with pytest.raises(DataError, match="line 5006:"):
        read(path, content, max_rows=10_000)


def test_commas_in_the_data_do_not_hide_the_delimiter(path):
    assert read(path, "name;x\n" + "Lee, Ann, Dr;1,5\n" * 30) == [("Lee, Ann, Dr", 1.5)] * 30


def test_limits(path):
    with pytest.raises(LimitError, match="2 rows"):
        read(path, "name,x\n" + "a,1\n" * 3, max_rows=2)
    with pytest.raises(LimitError, match="a line"):
        read(path, "a" * 2_000_000)


def test_written_text_never_runs_as_a_formula(path):
    texts = ["=1+1", "+a", "-a", "@SUM(A1)", " =1", "\t1", "-1+2"]
    write_table(path, ["=h"], [[cell] for cell in [*texts, -1.5, "-2e-3", "<b>", "é"]])
    with path.open(encoding="utf-8", newline="") as file:
        cells = [cell for (cell,) in csv.reader(file)]
    assert cells == ["'=h", *(f"'{text}" for text in texts), "-1.5", "-2e-3", "<b>", "é"]


def test_a_failed_write_keeps_the_old_file(path):
    path.write_text("old")
    with pytest.raises(ZeroDivisionError):
        write_table(path, ["x"], ([1 / n] for n in (1, 0)))
    assert path.read_text() == "old"


@seeded
@given(
    rows=st.lists(
        st.tuples(
            st.text("aé7 ,;\"'|\t=", min_size=1).filter(lambda text: text == text.strip()),
            st.floats(allow_nan=False),
        ),
        max_size=5,
    ),
    dialect=st.sampled_from([",.", ";,", "\t."]),
)
def test_any_rows_come_back(path, rows, dialect):
    delimiter, mark = dialect
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        cells = [(name, repr(x).replace(".", mark)) for name, x in rows]
        csv.writer(file, delimiter=delimiter).writerows([("Name", "x"), *cells])
    assert read(path, path.read_bytes()) == rows


@seeded
@given(body=st.text('a1,;."\n\r\0e- ').map(str.encode) | st.binary())
def test_any_bytes_give_rows_or_a_message(path, body):
    try:
        rows = read(path, b"name,x\n" + body)
    except FacespaceError as error:
        assert path.name in str(error)
    else:
        assert all(isinstance(x, float) for _, x in rows)


@pytest.mark.parametrize("name", ["<b>", "a/b", "=1+1", "007", "NA", "'; --", "李 明", "a\u200cb"])
def test_names_stay_as_typed(name):
    assert person_name(f" {name}\n") == name


def test_composed_and_decomposed_names_are_one():
    assert person_name(unicodedata.normalize("NFD", "Zoë")) == "Zoë"


@pytest.mark.parametrize("name", ["", "  ", "\u200b", "a\nb", "a\0", "\ud800", "a\u202eb", 7])
def test_unprintable_names_are_refused(name):
    with pytest.raises(RequestError):
        person_name(name)


def test_long_names_are_refused():
    with pytest.raises(LimitError):
        person_name("a" * 201)


def test_natural_order():
    ordered = ["007", "7", "10", "a", "B", "s2/9.pgm", "s2/10.pgm", "s10/1.pgm", "s" + "9" * 5000]
    assert sorted(set(ordered), key=natural_key) == ordered


def test_a_header_may_name_a_column_with_another_delimiter_in_it(tmp_path):
    (tmp_path / "t.csv").write_text("path,subject,notes; misc\na.png,Ann,x\n")
    (row,) = read_table(tmp_path / "t.csv", required=["path", "subject"], max_rows=9)
    assert row["subject"] == "Ann"
