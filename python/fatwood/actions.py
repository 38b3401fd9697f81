"""The methods of `RDD` that would get their results from the JVM."""

import itertools
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from pyspark import RDD, SparkContext
from pyspark.core.rdd import BoundedFloat

from fatwood.gateway import Gateway, JobFailed
from fatwood.handles import refuse
from fatwood.patching import replaces

LINES_IN_A_FRAME = 1000

# Hadoop's classes for the codecs that fatwood writes.
CODECS = {"GzipCodec": "gzip", "BZip2Codec": "bzip2", "ZStandardCodec": "zstd"}


def install(gateway: Gateway) -> None:
    def results(order: str, rdd: Any, **details: Any) -> Iterator[Any]:
        handle = rdd._jrdd
        handle.save_checkpoints()
        with gateway.open(order, rdd=handle.number, **details) as stream:
            yield from rdd._jrdd_deserializer.load_stream(stream)

    @replaces(RDD)
    def collect(self: Any) -> list[Any]:
        return list(results("collect", self, partitions=None, group=gateway.settings.group))

    @replaces(RDD)
    def collectWithJobGroup(self: Any, groupId: str, description: str, interruptOnCancel: bool = False) -> list[Any]:
        self.ctx.setJobGroup(groupId, description, interruptOnCancel)
        return collect(self)

    @replaces(RDD)
    def toLocalIterator(self: Any, prefetchPartitions: bool = False) -> Iterator[Any]:
        return results("iterate", self)

    @replaces(SparkContext)
    def runJob(
        self: Any,
        rdd: Any,
        partitionFunc: Callable[[Iterable[Any]], Iterable[Any]],
        partitions: Sequence[int] | None = None,
        allowLocal: bool = False,
    ) -> list[Any]:
        chosen = None if partitions is None else list(partitions)
        mapped = rdd.mapPartitions(partitionFunc)
        return list(results("collect", mapped, partitions=chosen, group=gateway.settings.group))

    @replaces(RDD)
    def saveAsTextFile(self: Any, path: str, compressionCodecClass: str | None = None) -> None:
        codec = None
        if compressionCodecClass:
            codec = CODECS.get(compressionCodecClass.rpartition(".")[2]) or refuse(f"the codec {compressionCodecClass}")
        texts = self.mapPartitions(joined_lines)
        texts._bypass_serializer = True
        texts._jrdd.save_checkpoints()
        gateway.ask("save_text", rdd=texts._jrdd.number, path=os.fspath(path), compression=codec)

    @replaces(RDD)
    def checkpoint(self: Any) -> None:
        folder = self.ctx.getCheckpointDir()
        if folder is None:
            raise JobFailed("there is no folder for checkpoints; name one with sc.setCheckpointDir")
        self.is_checkpointed = True
        self._jrdd.mark_for_checkpoint(folder)

    # These wait for all tasks, and are exact.

    @replaces(RDD)
    def sumApprox(self: Any, timeout: int, confidence: float = 0.95) -> Any:
        total = float(self.sum())
        return BoundedFloat(total, 1.0, total, total)

    @replaces(RDD)
    def meanApprox(self: Any, timeout: int, confidence: float = 0.95) -> Any:
        mean = float(self.mean())
        return BoundedFloat(mean, 1.0, mean, mean)

    @replaces(RDD)
    def countApproxDistinct(self: Any, relativeSD: float = 0.05) -> int:
        return int(self.distinct().count())

    # A notebook hashes text with a seed of its own, and so cannot tell a key's partition.
    if sys.flags.hash_randomization:

        @replaces(RDD)
        def lookup(self: Any, key: object) -> list[Any]:
            return collect(self.filter(lambda pair: pair[0] == key).values())


def joined_lines(records: Iterable[object]) -> Iterator[bytes]:
    """The records as text, many lines to a frame."""
    lines = (record if isinstance(record, bytes) else str(record).encode() for record in records)
    while some := list(itertools.islice(lines, LINES_IN_A_FRAME)):
        yield b"\n".join(some)
