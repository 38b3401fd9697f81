"""Quicker forms of the `RDD` methods that do something for each record. They give what PySpark's own give.

PySpark wraps each function in another, which costs as much as a small function does. The wrapper is there to notice a
`StopIteration` that would silently end a partition, and `checked` notices that once, at the end.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any

from pyspark import RDD
from pyspark.core.rdd import portable_hash
from pyspark.shuffle import get_used_memory

from fatwood.patching import replaces

# How many pairs are combined between two looks at the memory in use.
PAIRS_BETWEEN_CHECKS = 100_000

Function = Callable[..., Any]


def install() -> None:
    combine_by_key = RDD.combineByKey

    @replaces(RDD, "map")
    def map_each(self: Any, f: Function, preservesPartitioning: bool = False) -> Any:
        return self.mapPartitionsWithIndex(lambda _, records: checked(map, f, records), preservesPartitioning)

    @replaces(RDD)
    def flatMap(self: Any, f: Function, preservesPartitioning: bool = False) -> Any:
        return self.mapPartitionsWithIndex(
            lambda _, records: chain.from_iterable(checked(map, f, records)), preservesPartitioning
        )

    @replaces(RDD, "filter")
    def filter_each(self: Any, f: Function) -> Any:
        return self.mapPartitionsWithIndex(lambda _, records: checked(filter, f, records), True)

    @replaces(RDD)
    def combineByKey(
        self: Any,
        createCombiner: Function,
        mergeValue: Function,
        mergeCombiners: Function,
        numPartitions: int | None = None,
        partitionFunc: Function = portable_hash,
    ) -> Any:
        megabytes = self._memory_limit() / 2
        partial = self.mapPartitions(lambda pairs: combined(pairs, createCombiner, mergeValue, megabytes), True)
        return combine_by_key(partial, lambda same: same, mergeCombiners, mergeCombiners, numPartitions, partitionFunc)


def checked(apply: Function, function: Function, records: Iterable[Any]) -> Iterator[Any]:
    """What `map` or `filter` gives, and then an error if it has stopped before the end of the records."""
    has_ended = False

    def note_end() -> Iterator[Any]:
        nonlocal has_ended
        has_ended = True
        yield from ()

    def check_end() -> Iterator[Any]:
        if not has_ended:
            raise RuntimeError(f"{getattr(function, '__name__', function)} has raised StopIteration")
        yield from ()

    return chain(apply(function, chain(records, note_end())), check_end())


def combined(pairs: Iterable[Any], create: Function, merge: Function, megabytes: float) -> Iterator[tuple[Any, Any]]:
    """A combiner for each key. When memory is short they are handed on, and a key may then come again."""
    pairs = iter(pairs)
    combiners: dict[Any, Any] = {}
    for first in pairs:
        for key, value in chain([first], islice(pairs, PAIRS_BETWEEN_CHECKS)):
            if key in combiners:
                combiners[key] = merge(combiners[key], value)
            else:
                combiners[key] = create(value)
        if (used := get_used_memory()) > megabytes:
            yield from combiners.items()
            combiners = {}
            # Python seldom gives memory back, but uses it again.
            megabytes = used
    yield from combiners.items()
