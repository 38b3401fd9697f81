"""Stand-ins for the JVM objects that PySpark's `RDD` class calls. Their methods have the names that it uses."""

from __future__ import annotations

import itertools
import os
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, ClassVar, NoReturn

from pyspark.errors import PySparkNotImplementedError

from fatwood.gateway import Gateway, JobFailed, place_in_script

IDS = itertools.count()
# Whether a level uses the disk, the memory, memory off the heap and objects, and its number of copies.
Level = tuple[bool, bool, bool, bool, int]
NOT_STORED: Level = (False, False, False, False, 1)


def refuse(feature: str) -> NoReturn:
    raise PySparkNotImplementedError(f"not supported: {feature}")


class JvmFeature(PySparkNotImplementedError, AttributeError):  # type: ignore[misc]
    """Something has been asked of the JVM."""


class WithoutJvm:
    """Refuses by name whatever a subclass does not have."""

    def __getattr__(self, name: str) -> Any:
        if "mllib" in name.lower():
            raise JvmFeature("not supported: MLlib")
        raise JvmFeature(f"not supported: {name}, which needs a JVM; fatwood has no JVM classes")


@dataclass
class Option:
    """Scala's type for a value that may be absent."""

    value: str | None

    def isDefined(self) -> bool:
        return self.value is not None

    def isEmpty(self) -> bool:
        return self.value is None

    def get(self) -> str | None:
        return self.value

    nonEmpty = isDefined


class Handle(WithoutJvm):
    """One RDD of the engine's. It is released when nothing is built on it any more."""

    # The RDDs that the next action over them is to checkpoint.
    to_checkpoint: ClassVar[weakref.WeakSet[Handle]] = weakref.WeakSet()

    def __init__(
        self,
        gateway: Gateway,
        title: str,
        step: dict[str, object],
        parents: Sequence[Handle] = (),
        data: bytes = b"",
        partitioner: object = None,
    ) -> None:
        self.gateway = gateway
        self.title = title
        self.parents = parents
        # RDDs whose partitioners are equal have each key in the partition of the same number.
        self.partitioner = partitioner
        self.place = place_in_script()
        self.number = next(IDS)
        self.label: str | None = None
        self.level = NOT_STORED
        self.checkpoint_folder: str | None = None
        self.is_saved = False
        self.is_kept_locally = False
        self._partitions: int | None = None
        gateway.ask("define", data, id=self.number, step=step)
        weakref.finalize(self, gateway.released_rdds.append, self.number)

    def then(self, title: str, kind: str, partitioner: object = None, **details: object) -> Handle:
        """The RDD that a step makes of this one."""
        step = {"kind": kind, "parent": self.number, **details}
        return Handle(self.gateway, title, step, [self], partitioner=partitioner)

    def beside(self, other: Handle, title: str, kind: str) -> Handle:
        return Handle(self.gateway, title, {"kind": kind, "left": self.number, "right": other.number}, [self, other])

    def lineage(self) -> Iterator[tuple[int, Handle]]:
        """This RDD and each that it is made from, with the number of shuffles between them."""
        seen = set()
        waiting = [(0, self)]
        while waiting:
            shuffles, handle = waiting.pop()
            if handle.number not in seen:
                seen.add(handle.number)
                yield shuffles, handle
                further = shuffles + (handle.title == "ShuffledRDD")
                waiting += [(further, parent) for parent in reversed(handle.parents)]

    def widest_origin(self) -> int:
        """The partitions of all this RDD's sources together, or of its widest shuffle if that has more."""
        lineage = [handle for _, handle in self.lineage()]
        in_sources = sum(handle.size() for handle in lineage if not handle.parents)
        return max([in_sources, *(handle.size() for handle in lineage if handle.title == "ShuffledRDD")])

    def save_checkpoints(self) -> None:
        """Writes the checkpoints that an action over this RDD is due to write."""
        if not Handle.to_checkpoint:
            return
        for _, handle in reversed(list(self.lineage())):
            if handle in Handle.to_checkpoint:
                self.gateway.ask("save_frames", rdd=handle.number, path=handle.checkpoint_folder, is_replacing=True)
                Handle.to_checkpoint.discard(handle)
                handle.is_saved = True
                handle.parents = ()
                handle.store(handle.level)

    def store(self, level: Level) -> None:
        on_disk, in_memory, off_heap, _, _ = self.level = level
        self.gateway.ask("persist", rdd=self.number, in_memory=in_memory or off_heap, on_disk=on_disk)

    # What follows is called by PySpark.

    def rdd(self) -> Handle:
        return self

    asJavaRDD = asJavaPairRDD = partitions = rdd

    def id(self) -> int:
        return self.number

    def size(self) -> int:
        """The number of partitions."""
        if self._partitions is None:
            self._partitions = int(self.gateway.ask("count_partitions", rdd=self.number))
        return self._partitions

    def name(self) -> str | None:
        return self.label

    def setName(self, name: str) -> None:
        self.label = name

    def toString(self) -> str:
        label = f"{self.label} " if self.label else ""
        return f"{label}{self.title}[{self.number}] at {self.place}"

    def toDebugString(self) -> str:
        lines = []
        last_depth = None
        for depth, handle in self.lineage():
            if depth == last_depth:
                margin = "   " * depth + " |  "
            elif depth == 0:
                margin = f"({handle.size()}) "
            else:
                margin = "   " * (depth - 1) + f" +-({handle.size()}) "
            last_depth = depth
            lines.append(f"{margin}{handle.toString()} [{'' if handle.level == NOT_STORED else 'cached'}]")
        return "\n".join(lines)

    def persist(self, level: Level) -> None:
        if self.level not in (NOT_STORED, level):
            raise JobFailed("the RDD has another storage level; unpersist it first")
        self.store(level)

    def unpersist(self, blocking: bool) -> None:
        self.store(NOT_STORED)

    def getStorageLevel(self) -> SimpleNamespace:
        names = ["useDisk", "useMemory", "useOffHeap", "deserialized", "replication"]
        getters = [lambda value=value: value for value in self.level]
        return SimpleNamespace(**dict(zip(names, getters, strict=True)))

    def mark_for_checkpoint(self, folder: str) -> None:
        if not self.is_saved:
            self.checkpoint_folder = os.path.join(folder, f"rdd-{self.number}")
            Handle.to_checkpoint.add(self)

    def isCheckpointed(self) -> bool:
        return self.is_saved

    def getCheckpointFile(self) -> Option:
        return Option(self.checkpoint_folder if self.is_saved else None)

    def localCheckpoint(self) -> None:
        self.is_kept_locally = True
        self.store((True, True, False, False, 1))

    def isLocallyCheckpointed(self) -> bool:
        return self.is_kept_locally

    def cleanShuffleDependencies(self, blocking: bool) -> None:
        """Does nothing, since a shuffle is freed with the last RDD that needs it."""

    def isBarrier(self) -> bool:
        return False

    def getResourceProfile(self) -> None:
        return None

    def union(self, other: Handle) -> Handle:
        return union_of([self, other])

    def cartesian(self, other: Handle) -> Handle:
        return self.beside(other, "CartesianRDD", "cartesian")

    def zip(self, other: Handle) -> Handle:
        return self.beside(other, "ZippedPartitionsRDD", "zip")

    def coalesce(self, partitions: int, shuffles: bool) -> Handle:
        if shuffles:
            return self.then("ShuffledRDD", "repartition", partitions=partitions)
        return self.then("CoalescedRDD", "coalesce", partitions=partitions)

    def partitionBy(self, partitioner: tuple[int, int]) -> Handle:
        return self.then("ShuffledRDD", "shuffle", partitioner, partitions=partitioner[0])

    def saveAsObjectFile(self, path: str) -> None:
        self.save_checkpoints()
        self.gateway.ask("save_frames", rdd=self.number, path=os.fspath(path), is_replacing=False)


def union_of(parents: Sequence[Handle]) -> Handle:
    """As in Spark, parents that share a partitioner keep it, and their number of partitions."""
    shared = parents[0].partitioner
    are_aligned = shared is not None and all(parent.partitioner == shared for parent in parents)
    step = {"kind": "union", "parents": [parent.number for parent in parents], "are_aligned": are_aligned}
    return Handle(parents[0].gateway, "UnionRDD", step, parents, partitioner=shared if are_aligned else None)


class SharedValue:
    """A broadcast value, which the engine holds until the program lets go of it."""

    def __init__(self, gateway: Gateway, path: str) -> None:
        self.number = next(IDS)
        with open(path, "rb") as file:
            gateway.ask("attach", file.read(), role={"broadcast": self.number})
        self._release = weakref.finalize(self, gateway.released_broadcasts.append, self.number)

    def id(self) -> int:
        return self.number

    def unpersist(self, blocking: bool) -> None:
        """Does nothing, since workers forget the values that they have not used lately."""

    def destroy(self, blocking: bool) -> None:
        self._release()


class Classes(WithoutJvm):
    """The JVM's classes, as `sc._jvm` has them."""

    def __init__(self, gateway: Gateway) -> None:
        self.PythonRDD = PythonRdd(gateway)
        # No function is so large that it must become a broadcast, since each travels as one.
        self.PythonUtils = SimpleNamespace(getBroadcastThreshold=lambda context: float("inf"))

    def SimplePythonFunction(self, command: bytes, *details: Any) -> tuple[bytes, list[SharedValue]]:
        _environment, _includes, _python, _version, broadcasts, _accumulator = details
        return command, broadcasts

    def PairwiseRDD(self, parent: Handle) -> Handle:
        return parent

    def PythonPartitioner(self, partitions: int, function: int) -> tuple[int, int]:
        return partitions, function


class PythonRdd(WithoutJvm):
    """The class `PythonRDD`: its constructor and its static methods."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway

    def __call__(
        self, parent: Handle, function: tuple[bytes, list[SharedValue]], keeps_keys: bool, is_barrier: bool
    ) -> Handle:
        command, broadcasts = function
        step = {"kind": "python", "parent": parent.number, "broadcasts": [value.number for value in broadcasts]}
        return Handle(self._gateway, "PythonRDD", step, [parent], command, parent.partitioner if keeps_keys else None)

    def readRDDFromFile(self, context: object, path: str, partitions: int) -> Handle:
        with open(path, "rb") as file:
            step = {"kind": "parallelize", "partitions": partitions}
            return Handle(self._gateway, "ParallelCollectionRDD", step, data=file.read())

    def valueOfPair(self, pairs: Handle) -> Handle:
        return pairs

    def setupBroadcast(self, path: str) -> str:
        return path
