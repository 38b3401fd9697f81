"""Calling each kind of function that a DataFrame may have, on the Arrow batches of one call."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from fatwood import conversions, table_functions
from fatwood.channel import Channel
from fatwood.conversions import ROWS_IN_A_BATCH, batch_of, decoded, encoded
from fatwood.table_functions import with_keywords
from fatwood.worker import Command, Request

# PySpark's numbers for the kinds of function.
OF_VALUES = (100, 101)
OF_COLUMNS = (200, 250)
OF_COLUMN_ITERATORS = (204, 251)
AGGREGATES = (202, 203, 252, 253)
AGGREGATES_OF_ITERATORS = (217, 254)
OF_PARTITIONS = (205, 207)
OF_GROUPS = (201, 206, 209, 210)
OF_GROUP_ITERATORS = (215, 216)
TABLE_FUNCTIONS = (300, 301, 302)
# The kinds that take and give Arrow's objects, where the others have those of pandas.
WITH_ARROW = (207, 209, 210, 215, 250, 251, 252, 253, 254)


def evaluate(command: Command, request: Request, first: bytes, channel: Channel) -> None:
    """Runs one call. `first` holds the arguments, or for a function that gives rows the columns that it gives."""
    kind = request.eval_type
    batches = map(decoded, channel.inputs())
    if kind in TABLE_FUNCTIONS:
        results = table_functions.rows_of(command.content, request, decoded(first).schema, batches)
    elif kind in OF_PARTITIONS:
        results = Function(command, request).map_partition(sliced(batches, request.max_rows))
    elif kind in OF_GROUPS + OF_GROUP_ITERATORS:
        results = gathered(Function(command, request).map_groups(batches))
    else:
        parts = map(Function(command, request).values_for, sliced([decoded(first)], request.max_rows))
        results = iter([batch_of([pa.concat_arrays(list(parts))])])
    for batch in results:
        if batch.num_rows:
            channel.send(encoded(batch))


def sliced(batches: Iterable[Any], max_rows: int) -> Iterator[Any]:
    for batch in batches:
        step = max_rows or batch.num_rows
        for start in range(0, batch.num_rows, step):
            yield batch.slice(start, min(step, batch.num_rows - start))


def gathered(batches: Iterable[Any]) -> Iterator[Any]:
    """The same rows, with the small batches of single groups joined into larger ones."""
    waiting = []
    rows = 0
    for batch in batches:
        waiting.append(batch)
        rows += batch.num_rows
        if rows >= ROWS_IN_A_BATCH:
            yield pa.Table.from_batches(waiting).combine_chunks()
            waiting, rows = [], 0
    if waiting:
        yield pa.Table.from_batches(waiting).combine_chunks()


class Function:
    """A function of the program, with the conversions of what it takes and gives."""

    def __init__(self, command: Command, request: Request) -> None:
        self.command = command
        self.function, self.result_type = command.content
        self.request = request
        self.has_arrow = request.eval_type in WITH_ARROW

    def values_for(self, arguments: Any) -> Any:
        """A value for each row of `arguments`."""
        kind = self.request.eval_type
        if kind in AGGREGATES + AGGREGATES_OF_ITERATORS:
            return self.aggregate(arguments.column(0))
        function = with_keywords(self.function, self.request.keywords)
        if kind in OF_VALUES:
            columns = [conversions.to_values(column) for column in arguments.columns]
            rows = zip(*columns, strict=True) if columns else [()] * arguments.num_rows
            return conversions.from_values([function(*row) for row in rows], self.result_type)

        columns = [self.to_column(column) for column in arguments.columns]
        if kind in OF_COLUMNS:
            values = self.from_column(function(*columns))
        else:
            if self.command.state is None:
                self.command.state = Resumed(self.function)
            parts = self.command.state.results_for(one_or_tuple(columns), arguments.num_rows)
            values = pa.chunked_array(map(self.from_column, parts), conversions.arrow_type(self.result_type))
        if len(values) != arguments.num_rows:
            raise ValueError(f"the function has given {len(values)} values for {arguments.num_rows} rows")
        return conversions.whole(values)

    def aggregate(self, groups: Any) -> Any:
        """A value for each group, which is an array of structs. The name of a field is a position or a keyword."""
        keywords = ["" if field.name.isdigit() else field.name for field in groups.type.value_type]
        function = with_keywords(self.function, keywords)
        values: list[Any] = []
        for group in groups:
            # As in Spark, the function is not called for no rows.
            if not len(rows_in(group)):
                values.append(None)
                continue
            columns = [self.to_column(column) for column in rows_in(group).flatten()]
            if self.request.eval_type in AGGREGATES_OF_ITERATORS:
                columns = [iter([one_or_tuple(columns)])]
            value = function(*columns)
            values.append(value.as_py() if isinstance(value, pa.Scalar) else value)
        if self.has_arrow:
            return pa.array(values, conversions.arrow_type(self.result_type))
        import pandas as pd

        return conversions.from_series(pd.Series(values, dtype=object), self.result_type, self.request.zone)

    def map_partition(self, batches: Iterable[Any]) -> Iterator[Any]:
        given = batches if self.has_arrow else (self.to_table(batch.schema.names, batch.columns) for batch in batches)
        return map(self.from_table, self.function(iter(given)))

    def map_groups(self, batches: Iterable[Any]) -> Iterator[Any]:
        """Each row of `batches` has a group's keys, and then an array of its rows for each side."""
        key_count = self.request.keys
        for batch in batches:
            sides = batch.columns[key_count:]
            takes_key = len(inspect.getfullargspec(self.function).args) > len(sides) + inspect.ismethod(self.function)
            for row in range(batch.num_rows):
                groups = [rows_in(side[row]) for side in sides]
                arguments = [self.to_table([field.name for field in rows.type], rows.flatten()) for rows in groups]
                key = [tuple(self.to_key(column.slice(row, 1)) for column in batch.columns[:key_count])]
                if self.request.eval_type in OF_GROUPS:
                    yield self.from_table(self.function(*key[:takes_key], *arguments))
                else:
                    parts = arguments[0].to_batches() if self.has_arrow else arguments
                    yield from map(self.from_table, self.function(*key[:takes_key], iter(parts)))

    def to_key(self, column: Any) -> Any:
        return column[0] if self.has_arrow else conversions.to_series(column, self.request.zone).iloc[0]

    def to_column(self, column: Any) -> Any:
        return column if self.has_arrow else conversions.to_argument(column, self.request.zone)

    def from_column(self, values: Any) -> Any:
        if self.has_arrow:
            return conversions.whole(values).cast(conversions.arrow_type(self.result_type))
        return conversions.from_series(values, self.result_type, self.request.zone)

    def to_table(self, names: list[str], columns: Sequence[Any]) -> Any:
        if self.has_arrow:
            return pa.Table.from_arrays(list(columns), names)
        return conversions.to_frame(names, columns, self.request.zone)

    def from_table(self, table: Any) -> Any:
        if self.has_arrow:
            return batch_of(conversions.from_table(table, self.result_type))
        return batch_of(conversions.from_frame(table, self.result_type, self.request.zone))


class Resumed:
    """A function from an iterator of columns to another, which is given one batch in each call.

    It keeps running from batch to batch, so what it does before its loop is done once for each task. If it asks for a
    batch before it has answered the last one, it is told that there are no more, and starts anew with the next.
    """

    def __init__(self, function: Callable[[Iterator[Any]], Iterable[Any]]) -> None:
        self.function = function
        self.waiting: list[Any] = []
        self.results: Iterator[Any] = iter(())
        self.is_running = False

    def arguments(self) -> Iterator[Any]:
        while self.waiting:
            yield self.waiting.pop()
        self.is_running = False

    def results_for(self, argument: Any, rows: int) -> Iterator[Any]:
        self.waiting.append(argument)
        if not self.is_running:
            self.is_running = True
            self.results = iter(self.function(self.arguments()))
        for part in self.results:
            yield part
            rows -= len(part)
            if rows <= 0 and self.is_running:
                return
        self.is_running = False


def rows_in(group: Any) -> Any:
    """The structs of one array, which are none if it is null."""
    return group.values if group.is_valid else pa.array([], group.type.value_type)


def one_or_tuple(columns: list[Any]) -> Any:
    return columns[0] if len(columns) == 1 else tuple(columns)
