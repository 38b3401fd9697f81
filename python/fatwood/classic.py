"""Where Spark Connect's client gives other answers than classic PySpark, with which most jobs were written."""

import inspect
import pickle
from collections.abc import Callable
from typing import Any

from pyspark import SparkContext
from pyspark.serializers import CloudPickleSerializer
from pyspark.sql.connect.dataframe import DataFrame
from pyspark.sql.connect.expressions import PythonUDF

from fatwood.patching import replaces


class PickledFunction:
    """A function with the values that its variables have now. It is unpickled as that function."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.pickled = CloudPickleSerializer().dumps(function)
        # The engine keeps a broadcast for as long as the program does.
        context = SparkContext._active_spark_context
        self.broadcasts = list(context._pickled_broadcast_vars) if context else []
        if context:
            context._pickled_broadcast_vars.clear()

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (self.pickled,)


def install() -> None:
    start_function, fill = PythonUDF.__init__, DataFrame.fillna

    # The client would pickle a function at each action, by when a loop has changed its variables.
    @replaces(PythonUDF)
    def __init__(self: Any, *arguments: Any, **keywords: Any) -> None:
        start_function(self, *arguments, **keywords)
        self._func = PickledFunction(self._func)

    # The protocol takes a lone value for one that fills only the columns of its own type.
    @replaces(DataFrame)
    def fillna(self: Any, value: Any, subset: Any = None) -> Any:
        rows = fill(self, value, subset)
        if not isinstance(value, dict):
            return self if is_empty(subset) else rows
        if len(value) == 1:
            rows._plan.cols *= 2
            rows._plan.values *= 2
        return rows

    for_no_columns("replace", lambda rows, given: rows)
    for_no_columns("dropna", lambda rows, given: rows.limit(0) if needs_a_value(given) else rows)
    for name in ["dropDuplicates", "drop_duplicates"]:
        for_no_columns(name, lambda rows, given: rows.limit(1))


def for_no_columns(name: str, answer: Callable[[Any, dict[str, Any]], Any]) -> None:
    """Gives a method the `answer` for an empty `subset`, which the protocol would take for all columns."""
    method = getattr(DataFrame, name)
    signature = inspect.signature(method)

    @replaces(DataFrame, name)
    def with_subset(self: Any, *arguments: Any, **keywords: Any) -> Any:
        rows = method(self, *arguments, **keywords)
        given = signature.bind(self, *arguments, **keywords).arguments
        return answer(self, given) if is_empty(given.get("subset")) else rows


def is_empty(subset: object) -> bool:
    return isinstance(subset, list | tuple) and not subset


def needs_a_value(given: dict[str, Any]) -> bool:
    """Whether `dropna` with the `given` arguments keeps only rows that have some value."""
    least = given.get("thresh")
    return bool(given.get("how") == "all" if least is None else least > 0)
