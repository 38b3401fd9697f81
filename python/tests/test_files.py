"""Spark's options for reading and writing files."""

import datetime
from decimal import Decimal

import pytest
from conftest import tuples
from pyspark import errors
from pyspark.sql.connect import functions as F

MALFORMED = {
    "csv": '# note, "here\nid,wood\n1,oak\nx,elm\n3\n# more\n4,ash,tall\n\n5,"red, oak"\n',
    "json": '{"id": 1, "wood": "oak"}\n{"id": "x", "wood": "elm"}\n{"id": 3\n\n[{"id": 4}, {"id": 5}]\nplain\n',
}
WITH_COLUMN = "id INT, wood STRING, _corrupt_record STRING"


def folder_of(parent, files):
    for name, text in files.items():
        (parent / name).parent.mkdir(parents=True, exist_ok=True)
        (parent / name).write_text(text)
    return str(parent)


@pytest.mark.parametrize(
    ("format", "mode", "schema", "expected"),
    [
        (
            "csv",
            None,
            WITH_COLUMN,
            [(1, "oak", None), (None, "elm", "x,elm"), (3, None, "3"), (4, "ash", "4,ash,tall"), (5, "red, oak", None)],
        ),
        ("csv", "DROPMALFORMED", "id INT, wood STRING", [(1, "oak"), (5, "red, oak")]),
        ("csv", "DROPMALFORMED", None, [("1", "oak"), ("x", "elm"), ("5", "red, oak")]),
        ("json", "PERMISSIVE", "id INT", [(1,), (None,), (None,), (4,), (5,), (None,)]),
        ("json", "DROPMALFORMED", WITH_COLUMN, [(1, "oak", None), (4, None, None), (5, None, None)]),
        (
            "json",
            "PERMISSIVE",
            None,
            [
                (None, "1", "oak"),
                (None, "x", "elm"),
                ('{"id": 3', None, None),
                (None, "4", None),
                (None, "5", None),
                ("plain", None, None),
            ],
        ),
    ],
)
def test_malformed_records_are_kept_or_dropped_on_request(spark, tmp_path, format, mode, schema, expected):
    folder = folder_of(tmp_path, {f"value=hill/a.{format}": MALFORMED[format]})
    options = {"header": True, "comment": "#"} if format == "csv" else {}
    options |= {"mode": mode} if mode else {}
    rows = spark.read.load(folder, format, schema, **options)
    assert tuples(rows) == [(*row, "hill") for row in expected]
    assert rows.select(F.input_file_name()).first()[0].endswith(f"/a.{format}")


@pytest.mark.parametrize("format", ["csv", "json"])
def test_a_malformed_record_is_otherwise_an_error(spark, tmp_path, format):
    folder = folder_of(tmp_path, {f"a.{format}": MALFORMED[format]})
    with pytest.raises(errors.PySparkException, match="line"):
        spark.read.load(folder, format, "id INT, wood STRING").collect()


def test_comments_are_skipped_and_cannot_hide_records(spark, tmp_path):
    folder = folder_of(tmp_path, {"a.csv": "!x\n1,oak\n!y,z\n#2,elm\n", "b.csv": '1,oak\n!y,"z\n2,elm"\n'})
    assert tuples(spark.read.csv(f"{folder}/a.csv", comment="!")) == [("1", "oak"), ("#2", "elm")]
    with pytest.raises(errors.PySparkException, match="a quote opens in this comment"):
        spark.read.csv(f"{folder}/b.csv", comment="!").collect()


def test_an_empty_quote_turns_quoting_off(spark, tmp_path):
    folder = folder_of(tmp_path, {"a.csv": '"a,b"\n'})
    for mode in ["FAILFAST", "PERMISSIVE"]:
        assert tuples(spark.read.csv(folder, quote="", mode=mode)) == [('"a', 'b"')]


def test_backslashes_in_csv_are_text(spark, tmp_path):
    folder = folder_of(tmp_path, {"a.csv": "C:\\new\\table,\\N\n"})
    assert tuples(spark.read.csv(folder)) == [("C:\\new\\table", "\\N")]
    assert tuples(spark.read.csv(folder, nullValue="\\N")) == [("C:\\new\\table", None)]


@pytest.mark.parametrize("schema", ["id INT, amount INT, tip INT", "a INT, b INT, c INT", "amount INT, id INT, c INT"])
def test_a_schema_applies_to_files_with_other_headers(spark, tmp_path, schema):
    (tmp_path / "0.csv").touch()
    folder = folder_of(tmp_path, {"a.csv": "id,amount\n1,2\n", "b.csv": "id,amt\n3,4\n", "c.csv": "x,y,z\n5,6,7\n"})
    assert sorted(tuples(spark.read.csv(folder, schema, header=True))) == [(1, 2, None), (3, 4, None), (5, 6, 7)]


def test_plain_folders_are_entered_only_on_request(spark, tmp_path):
    folder = folder_of(tmp_path, {"a.csv": "a\n", "b.txt": "b\n", "archive/c.csv": "c\n"})

    def letters(path=folder, **options):
        return "".join(sorted(row[0] for row in spark.read.csv(path, **options).collect()))

    assert letters() == "ab"
    assert letters(f"{folder}/*") == "abc"
    assert letters(recursiveFileLookup=True) == "abc"
    assert letters(pathGlobFilter="*.csv") == letters(f"{folder}/a.csv", pathGlobFilter="*.csv") == "a"
    assert letters(pathGlobFilter="*.csv", recursiveFileLookup=True) == "ac"
    assert letters(folder_of(tmp_path / "lake", {"sales/y=1/d.csv": "d\n", "sales/y=2/late/e.csv": "e\n"})) == "de"


def test_each_kind_of_time_has_its_own_format(spark, tmp_path):
    rows = spark.sql("SELECT DATE '2024-01-31' AS day, TIMESTAMP_NTZ '2024-01-31 09:30:00' AS time, 1 AS n")
    formats = {"dateFormat": "dd/MM/yyyy", "timestampFormat": "yyyy", "timestampNTZFormat": "HH:mm dd.MM.yyyy"}
    folder = str(tmp_path / "out")
    rows.write.options(nullValue="-", **formats).json(folder)
    assert tuples(spark.read.text(folder)) == [('{"day":"31/01/2024","time":"09:30 31.01.2024","n":1}',)]
    assert tuples(spark.read.options(**formats).json(folder, rows.schema)) == [
        (datetime.date(2024, 1, 31), datetime.datetime(2024, 1, 31, 9, 30), 1)
    ]


@pytest.mark.parametrize("format", ["csv", "json", "parquet", "delta"])
def test_an_external_table_keeps_its_columns_and_takes_appends(spark, tmp_path, format):
    row = ("Ann", Decimal("1.50"), None, "007")
    rows = spark.createDataFrame([row], "name STRING, price DECIMAL(5,2), age INT, code STRING")
    name = f"external_{format}"
    options = {"path": str(tmp_path / "a"), "compression": "gzip"} | ({"nullValue": "-"} if format == "csv" else {})
    rows.write.saveAsTable(name, format, partitionBy="code", **options)
    rows.write.saveAsTable(name, mode="append", path=options["path"], compression="gzip")
    with pytest.raises(errors.AnalysisException, match="is not at"):
        rows.write.saveAsTable(name, mode="append", path=str(tmp_path / "b"))
    assert spark.table(name).dtypes == rows.dtypes
    assert tuples(spark.table(name)) == [row, row]


def test_an_overwrite_of_all_rows_is_never_dynamic(spark):
    spark.sql("CREATE TABLE replaced USING delta PARTITIONED BY (p) AS VALUES (1, 'a'), (2, 'b') AS t(n, p)")
    spark.conf.set("spark.sql.sources.partitionOverwriteMode", "dynamic")
    spark.createDataFrame([(3, "a")], "n INT, p STRING").writeTo("replaced").overwrite(F.lit(True))
    assert tuples(spark.table("replaced")) == [(3, "a")]
