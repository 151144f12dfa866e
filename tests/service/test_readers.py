"""Files as researchers keep them give the clean table, or a message that names the cause."""

import bz2
import gzip
import io
import lzma
import pickle
import re
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
import rdata
import xlwt

from ivstack_schemas.problem import ProblemError
from tests.support import ROOT, study

CLEAN = pd.DataFrame(
    {"wage": [1.5, np.nan, -1234.25], "age": [30.0, 41, 52], "city": ["Köln", "Oslo", "Köln"]}
)
CSV = CLEAN.to_csv(index=False)


@pytest.fixture
def read(columns_of):
    def read(*arguments, **reading):
        return pd.DataFrame({n: c.values for n, c in columns_of(*arguments, **reading).items()})

    return read


def zipped(*names):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in names:
            archive.writestr(name, CSV)
    return buffer.getvalue()


def with_title(path):
    with pd.ExcelWriter(path) as book:
        CLEAN.to_excel(book, index=False, startrow=3, startcol=1)
        book.sheets["Sheet1"]["A1"] = "Survey of 2020"
        book.sheets["Sheet1"]["C5"] = "30"
        book.book.create_sheet("Empty")


def as_xls(path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Data")
    for row, cells in enumerate([list(CLEAN), *CLEAN.to_numpy()]):
        for at, cell in enumerate(cells):
            sheet.write(row, at, None if pd.isna(cell) else cell)
    book.save(path)


BINARY = {
    "data.parquet": lambda path: CLEAN.set_axis([7, 3, 9]).to_parquet(path),
    "data.feather": CLEAN.to_feather,
    "data.dta": lambda path: CLEAN.to_stata(path, write_index=False, version=118),
    "old.dta": lambda path: CLEAN.to_stata(path, write_index=False, version=114),
    "data.sav": lambda path: pyreadstat.write_sav(CLEAN, path),
    "data.xpt": lambda path: pyreadstat.write_xport(CLEAN, path),
    "data.rds": lambda path: rdata.write_rds(path, CLEAN.astype({"city": "category"})),
    "data.xlsx": with_title,
    "data.csv.gz": lambda path: path.write_bytes(gzip.compress(CSV.encode())),
}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        *BINARY.items(),
        ("DATA.CSV.BZ2", bz2.compress(CSV.encode())),
        ("data.csv.xz", lzma.compress(CSV.encode())),
        ("data.csv.zst", pa.compress(CSV.encode(), "zstd", asbytes=True)),
        ("data.xls", as_xls),
        ("data.ods", lambda path: CLEAN.to_excel(path, index=False)),
        ("data.zsav", lambda path: pyreadstat.write_sav(CLEAN, path, compress=True)),
        ("data.sas7bdat", gzip.decompress((ROOT / "tests/data/clean.sas7bdat.gz").read_bytes())),
        (
            "data.RData",
            lambda path: rdata.write_rda(
                path, {"x": np.ones(2), "d": CLEAN.astype({"city": "category"})}
            ),
        ),
        ("data.zip", zipped("inner.csv")),
        ("no ending", CSV),
        ("data.tsv", CLEAN.to_csv(index=False, sep="\t").encode("utf-16")),
        ("data.txt", CLEAN.to_csv(sep=" ", na_rep="NA", index_label=False)),
        ("data.csv", CLEAN.to_csv(index=False, sep=";", decimal=",").encode("cp1252")),
        ("data.csv", "wage;age;city\n1,5;30;Köln\n;41;Oslo\n-1.234,25;52;Köln\n"),
        ("data.csv", CSV.replace("-1234.25", '"-1,234.25"')),
        ("data.csv", CSV.replace("\n", "\r\n").encode("utf-8-sig")),
        ("data.csv", CSV.replace("\n", "\r")),
        ("data.csv", "Survey, 2020\n\n" + CSV.replace("\n", "\n\n,,\n  \n")),
        ("data.csv", "Survey of 2020,,\n,,\n" + CSV),
        ("data.csv", CSV.replace(",", " , ")),
        ("data.csv", CSV.replace("\n", ",\n")),
        ("data.csv", CLEAN.to_csv(na_rep="NA", quoting=1)),
        ("data.csv", CLEAN.to_csv(index=False, na_rep=".")),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_every_form_gives_the_clean_table(read, name, content):
    pd.testing.assert_frame_equal(read(content, name), CLEAN, check_dtype=False)


@pytest.mark.parametrize("name", BINARY)
def test_a_truncated_file_is_refused(read, tmp_path, name):
    BINARY[name](tmp_path / name)
    with pytest.raises(ProblemError, match="truncated"):
        read((tmp_path / name).read_bytes()[: -150 if name == "data.dta" else -17], name)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("data.csv", "", "empty"),
        ("data.csv", "\n\n", "empty"),
        ("data.csv", "a,b\n", "empty"),
        ("data.csv", "1,2\n3,4\n", "no header"),
        ("data.csv", "a,b,a \n1,2,3\n", "Duplicate column name 'a'"),
        ("data.csv", "a,b,c\n1,2,3\n4,5", "line 3, has 2 cells"),
        ("data.csv", "id,b,c\nx,2,3\ny,5,6\nTotal,7,9", "'Total'"),
        ("data.dta", CSV, "not Stata"),
        ("data.csv.gz", CSV, "not compressed"),
        ("data.csv", CLEAN.to_parquet(), "looks like Parquet"),
        ("data.csv", pickle.dumps(CLEAN), "pickles"),
        ("data.csv", "<!DOCTYPE html><p>Sign in, please", "not a supported table"),
        ("data.csv", bytes(range(256)), "NUL"),
        ("data.zip", zipped("a.csv", "b.csv"), "2 files"),
        (
            "data.rda",
            lambda path: rdata.write_rda(path, {"a": CLEAN[["age"]], "b": CLEAN[["age"]]}),
            "'a', 'b'",
        ),
        ("data.rds", lambda path: rdata.write_rds(path, np.ones(3)), "data frame"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_a_bad_file_is_refused_with_its_cause(read, name, content, cause):
    with pytest.raises(ProblemError, match=cause) as refusal:
        read(content, name)
    assert 400 <= refusal.value.status < 500


@pytest.mark.parametrize("options", [{}, {"sep": ";", "decimal": ","}])
@pytest.mark.parametrize("column", ["a", "b", "y", "z"])
def test_a_stray_cell_never_turns_a_number_into_a_category(run_file, options, column):
    lines = study().assign(**{column: lambda f: f[column].mask(f.index == 16, 777)})
    text = lines.to_csv(index=False, **options)
    text = re.sub(r"\b777([.,]0)?(?=[,;])", "12o", text)
    with pytest.raises(ProblemError, match=f"'{column}', data row 17, holds '12o'"):
        run_file(text)


def test_truth_values_and_long_identifiers(read):
    frame = read("a,b,id\nYes,TRUE,90071992547409931\nno,false,90071992547409932\nNA,,\n")
    np.testing.assert_array_equal(frame[["a", "b"]], [[1, 1], [0, 0], [np.nan, np.nan]])
    assert frame.id.nunique() == 2


def test_labelled_values_keep_their_numbers_and_special_codes_are_missing(read):
    labels = {"variable_value_labels": {"x": {1: "low", 2: "high"}}}
    spss, stata = pd.DataFrame({"x": [1, 2, 99]}), pd.DataFrame({"x": [1, 2, "a"]})
    writers = {
        "data.sav": lambda p: pyreadstat.write_sav(spss, p, missing_ranges={"x": [99]}, **labels),
        "data.dta": lambda p: pyreadstat.write_dta(
            stata, p, missing_user_values={"x": ["a"]}, **labels
        ),
    }
    for name, write in writers.items():
        np.testing.assert_array_equal(read(write, name).x, [1, 2, np.nan])


def test_a_workbook_with_two_tables_needs_a_sheet(read):
    def write(path):
        with pd.ExcelWriter(path) as book:
            CLEAN.to_excel(book, sheet_name="Men", index=False)
            CLEAN.head(2).to_excel(book, sheet_name="Women", index=False)

    with pytest.raises(ProblemError, match="'Men', 'Women'"):
        read(write, "data.xlsx")
    assert len(read(write, "data.xlsx", sheet="Women")) == 2


def test_a_tibble_that_r_wrote_with_spss_missing_codes_and_a_scaled_column(read):
    frame = read((ROOT / "tests/data/tibble.rds").read_bytes(), "tibble.rds")
    np.testing.assert_array_equal(frame, [[1, 1, -1], [2, np.nan, 0], [np.nan, 3, 1]])


@pytest.mark.parametrize("name", ["letter.txt", "letter.csv", "letter.docx"])
def test_a_letter_is_not_called_a_truncated_table(columns_of, name):
    letter = (
        "Dear Ann,\n\nThank you for the data, which came today.\nI shall look at them soon, and"
    )
    letter += " write again.\nUntil then, as ever, and with thanks,\n\nYours,\nBen\n"
    with pytest.raises(ProblemError, match=r"not (look like a|a supported) table"):
        columns_of(letter, name)
