"""Columns between Arrow, Python's values and pandas, as Spark converts them for a function."""

import decimal
import inspect
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
from pyspark.sql import types
from pyspark.sql.conversion import ArrowTableToRowsConversion, LocalDataToArrowConversion
from pyspark.sql.pandas import types as pandas_types

# PySpark 4.0 always takes UTC, and later versions must be told to.
IN_UTC = {"timezone": "UTC"} if "timezone" in inspect.signature(pandas_types.to_arrow_type).parameters else {}
# The types whose values pyarrow converts to and from pandas without help.
PLAIN = (types.IntegralType, types.FloatType, types.DoubleType, types.BooleanType, types.StringType)
# Rows are gathered until there are so many, and then sent to the engine.
ROWS_IN_A_BATCH = 8192
MISFITS = (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError)


def arrow_type(spark_type: Any) -> Any:
    return pandas_types.to_arrow_type(spark_type, **IN_UTC)


def spark_type_of(data_type: Any) -> Any:
    return pandas_types.from_arrow_type(data_type, prefer_timestamp_ntz=True)


def decoded(frame: bytes) -> Any:
    """The one batch of an Arrow stream."""
    return pa.ipc.open_stream(frame).read_next_batch()


def encoded(batch: Any) -> Any:
    """An Arrow stream of a batch or a table."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write(batch)
    return memoryview(sink.getvalue())


def check_whole_numbers(rows: Sequence[Any], schema: Any) -> None:
    """Fails if a row has a fraction for a column of integers, which pyarrow would cut off."""
    for position, field in enumerate(schema):
        if not isinstance(field.dataType, types.IntegralType):
            continue
        for row in rows:
            if isinstance(row, dict):
                value = row.get(field.name)
            elif isinstance(row, list | tuple) and position < len(row):
                value = row[position]
            else:
                value = getattr(row, field.name, None)
            if isinstance(value, float | decimal.Decimal) and abs(float(value)) % 1 > 0:
                raise TypeError(
                    f"the column {field.name} has the type {field.dataType.simpleString()}, and got {value}"
                )


def encoded_rows(rows: list[Any], schema: Any) -> bytes:
    check_whole_numbers(rows, schema)
    return bytes(encoded(LocalDataToArrowConversion.convert(rows, schema, False)))


def batch_of(columns: Sequence[Any]) -> Any:
    """A batch whose columns are known by their positions."""
    return pa.RecordBatch.from_arrays(list(columns), [str(position) for position in range(len(columns))])


def whole(column: Any) -> Any:
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def to_values(column: Any) -> list[Any]:
    values: list[Any] = column.to_pylist()
    spark_type = spark_type_of(column.type)
    if not ArrowTableToRowsConversion._need_converter(spark_type):
        return values
    return list(map(ArrowTableToRowsConversion._create_converter(spark_type), values))


def from_values(values: Sequence[Any], spark_type: Any) -> Any:
    """A column of `spark_type`. A value of another type is cast, or is an error if that would change it."""
    if isinstance(spark_type, types.DecimalType):
        values = [None if value is None else rounded(value, spark_type.scale) for value in values]
    elif LocalDataToArrowConversion._need_converter(spark_type):
        values = list(map(LocalDataToArrowConversion._create_converter(spark_type), values))
    wanted = arrow_type(spark_type)
    if not pa.types.is_integer(wanted):
        try:
            return whole(pa.array(values, wanted))
        except MISFITS:
            if pa.types.is_nested(wanted):
                raise
    return whole(pa.array(values)).cast(wanted)


def rounded(value: Any, scale: int) -> decimal.Decimal | None:
    number = decimal.Decimal(str(value))
    context = decimal.Context(prec=decimal.MAX_PREC, rounding=decimal.ROUND_HALF_UP)
    return None if number.is_nan() else number.quantize(decimal.Decimal(1).scaleb(-scale), context=context)


def to_series(column: Any, zone: str) -> Any:
    series = column.to_pandas(date_as_object=True, coerce_temporal_nanoseconds=True)
    spark_type = spark_type_of(column.type)
    if isinstance(spark_type, PLAIN):
        return series
    return pandas_types._create_converter_to_pandas(spark_type, timezone=zone, struct_in_pandas="dict")(series)


def to_frame(names: Sequence[str], columns: Sequence[Any], zone: str) -> Any:
    import pandas as pd

    frame = pd.DataFrame({position: to_series(column, zone) for position, column in enumerate(columns)})
    frame.columns = list(names)
    return frame


def to_argument(column: Any, zone: str) -> Any:
    """A series, or for a column of structs a pandas DataFrame."""
    if isinstance(spark_type_of(column.type), types.StructType):
        return to_frame([field.name for field in column.type], column.flatten(), zone)
    return to_series(column, zone)


def from_series(series: Any, spark_type: Any, zone: str) -> Any:
    """A column of `spark_type`, from a series or, for structs, from a pandas DataFrame."""
    import pandas as pd

    wanted = arrow_type(spark_type)
    if isinstance(series, pd.DataFrame) and isinstance(spark_type, types.StructType):
        return pa.StructArray.from_arrays(from_frame(series, spark_type, zone), fields=list(wanted))
    if not isinstance(series, pd.Series):
        raise TypeError(f"the function must return a pandas.Series, and has returned a {type(series).__name__}")
    if isinstance(series.dtype, pd.CategoricalDtype):
        series = series.astype(object)
    if not isinstance(spark_type, PLAIN):
        series = pandas_types._create_converter_from_pandas(spark_type, timezone=zone)(series)
    try:
        return whole(pa.Array.from_pandas(series, type=wanted))
    except MISFITS:
        return whole(pa.Array.from_pandas(series)).cast(wanted)


def from_frame(frame: Any, schema: Any, zone: str) -> list[Any]:
    """The columns of a pandas DataFrame, which are matched by their labels if those are text, and else by position."""
    import pandas as pd

    if not isinstance(frame, pd.DataFrame):
        raise TypeError(f"the function must give a pandas.DataFrame, and has given a {type(frame).__name__}")
    if frame.empty and len(frame.columns) == 0:
        return [pa.array([], arrow_type(field.dataType)) for field in schema]
    has_names = any(isinstance(label, str) for label in frame.columns)
    check_columns(list(frame.columns) if has_names else None, len(frame.columns), schema)
    series = [frame[field.name] if has_names else frame.iloc[:, position] for position, field in enumerate(schema)]
    return [from_series(values, field.dataType, zone) for values, field in zip(series, schema, strict=True)]


def from_table(table: Any, schema: Any) -> list[Any]:
    """The columns of an Arrow table or batch, which are matched by name."""
    if not isinstance(table, pa.Table | pa.RecordBatch):
        raise TypeError(f"the function must give Arrow tables or batches, and has given a {type(table).__name__}")
    if table.num_columns == 0:
        return [pa.array([], arrow_type(field.dataType)) for field in schema]
    check_columns(table.schema.names, table.num_columns, schema)
    return [whole(table.column(field.name)).cast(arrow_type(field.dataType)) for field in schema]


def check_columns(names: list[Any] | None, count: int, schema: Any) -> None:
    if names is not None and set(names) != set(schema.names):
        raise ValueError(f"the function has given the columns {names}, and its schema has {schema.names}")
    if count != len(schema):
        raise ValueError(f"the function has given {count} columns, and its schema has {len(schema)}")
