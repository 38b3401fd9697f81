"""Calling a table function: a class whose `eval` gives rows for each row, and whose `terminate` gives the last ones."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pyarrow as pa

from fatwood import conversions
from fatwood.worker import Request

# PySpark's number for a table function that takes and gives Arrow's objects.
WITH_ARROW = 302


def with_keywords(function: Callable[..., Any], keywords: list[str]) -> Callable[..., Any]:
    """`function` as one that takes all its arguments by position. An empty keyword marks one that has none."""
    if not any(keywords):
        return function
    by_position = keywords.count("")
    return lambda *values: function(
        *values[:by_position], **dict(zip(keywords[by_position:], values[by_position:], strict=True))
    )


def rows_of(cls: type, request: Request, output: Any, batches: Iterable[Any]) -> Iterator[Any]:
    """The batches that `cls` makes. Each group of rows with the same keys has an instance of its own."""
    if request.eval_type == WITH_ARROW and request.passed:
        raise NotImplementedError("not supported: an Arrow table function in a lateral join")
    call = Call(cls, request, output)
    try:
        for batch in batches:
            yield from call.feed(batch)
        if request.keys == 0 and call.instance is None and not request.passed:
            call.instance = cls()
        yield from call.terminate()
        yield from call.flush()
    finally:
        call.clean_up()


class Call:
    def __init__(self, cls: type, request: Request, output: Any) -> None:
        self.cls = cls
        self.request = request
        self.schema = conversions.spark_type_of(pa.struct(list(output)[request.passed :]))
        self.instance: Any = None
        self.key: list[Any] = []
        # The batch in hand, and the position in it of the row that was given to `eval` last.
        self.batch: Any = None
        self.position = 0
        # The rows that have been made and not sent, and the position of the row that each was made for.
        self.made: list[Any] = []
        self.sources: list[int] = []

    def feed(self, batch: Any) -> Iterator[Any]:
        first_argument = self.request.passed + self.request.keys
        keys = [column.to_pylist() for column in batch.columns[self.request.passed : first_argument]]
        arguments = batch.columns[first_argument:]
        values = [] if self.request.eval_type == WITH_ARROW else [conversions.to_values(column) for column in arguments]
        yield from self.flush()
        self.batch = batch

        start = 0
        while start < batch.num_rows:
            key = [column[start] for column in keys]
            if self.instance is None or key != self.key:
                yield from self.terminate()
                self.instance, self.key = self.cls(), key
            evaluate = with_keywords(self.instance.eval, self.request.keywords)
            self.position = end = start
            if self.request.eval_type == WITH_ARROW:
                while end < batch.num_rows and [column[end] for column in keys] == key:
                    end += 1
                yield from self.take(evaluate(*[as_table(column[start:end]) for column in arguments]))
            else:
                end += 1
                yield from self.take(evaluate(*[column[start] for column in values]))
            start = end

    def terminate(self) -> Iterator[Any]:
        if hasattr(self.instance, "terminate"):
            yield from self.take(self.instance.terminate())
        self.clean_up()

    def clean_up(self) -> None:
        instance, self.instance = self.instance, None
        if hasattr(instance, "cleanup"):
            instance.cleanup()

    def take(self, results: Iterable[Any] | None) -> Iterator[Any]:
        """Takes what `eval` or `terminate` has given."""
        for result in results or ():
            if self.request.eval_type == WITH_ARROW:
                yield conversions.batch_of(conversions.from_table(result, self.schema))
                continue
            if result is not None and not isinstance(result, tuple | list | dict):
                raise TypeError(f"a table function must give tuples, and has given a {type(result).__name__}")
            self.made.append(result)
            self.sources.append(self.position)
            if len(self.made) >= conversions.ROWS_IN_A_BATCH:
                yield from self.flush()

    def flush(self) -> Iterator[Any]:
        if self.made:
            passed = [self.batch.column(column).take(self.sources) for column in range(self.request.passed)]
            made = conversions.from_values(self.made, self.schema).flatten()
            self.made, self.sources = [], []
            yield conversions.batch_of(passed + made)


def as_table(column: Any) -> Any:
    """A column, or the batch that a column of structs stands for."""
    return pa.RecordBatch.from_struct_array(column) if pa.types.is_struct(column.type) else column
