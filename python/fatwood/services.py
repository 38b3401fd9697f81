"""The stand-in for the JVM's `SparkContext`, which PySpark knows as `sc._jsc`. Its methods have the names that it uses."""

from __future__ import annotations

import getpass
import os
import re
import shutil
import time
import uuid
from types import SimpleNamespace
from typing import Any

import pyspark

from fatwood.gateway import Gateway
from fatwood.handles import Handle, Option, SharedValue, WithoutJvm, refuse

IMPORTED_FROM = (".py", ".zip", ".egg", ".whl")


def paths_in(text: str | os.PathLike[str]) -> list[str]:
    """The paths that commas separate, but for the commas in a pattern such as `{a,b}`."""
    paths = re.split(r",(?![^{]*})", os.fspath(text))
    return [path if re.match(r"\w+:/", path) else os.path.abspath(path) for path in paths]


class Services(WithoutJvm):
    def __init__(self, gateway: Gateway, parallelism: int, files_folder: str) -> None:
        self.gateway = gateway
        self.files_folder = files_folder
        self.added_files: list[str] = []
        self._parallelism = parallelism
        self._started = int(time.time() * 1000)
        self._checkpoint_folder: str | None = None

    def sc(self) -> Services:
        return self

    def version(self) -> str:
        return str(pyspark.__version__)

    def applicationId(self) -> str:
        return f"fatwood-{self._started}"

    def startTime(self) -> int:
        return self._started

    def sparkUser(self) -> str:
        return getpass.getuser()

    def uiWebUrl(self) -> Option:
        return Option(None)

    def resources(self) -> dict[str, object]:
        return {}

    def defaultParallelism(self) -> int:
        return self._parallelism

    def defaultMinPartitions(self) -> int:
        return min(self._parallelism, 2)

    def setLogLevel(self, level: str) -> None:
        """Does nothing, since fatwood prints only warnings."""

    def setCallSite(self, site: str | None) -> None:
        """Does nothing, since each order names its own line."""

    def stop(self) -> None:
        self.cancelAllJobs()

    # Sources and shared values.

    def emptyRDD(self) -> Handle:
        return Handle(self.gateway, "EmptyRDD", {"kind": "union", "parents": [], "are_aligned": False})

    def wholeTextFiles(self, path: str, partitions: int, is_text: bool = True) -> Handle:
        step = {"kind": "whole_files", "paths": paths_in(path), "is_text": is_text}
        return Handle(self.gateway, "WholeFileRDD", step)

    def binaryFiles(self, path: str, partitions: int) -> Handle:
        return self.wholeTextFiles(path, partitions, is_text=False)

    def objectFile(self, path: str, partitions: int) -> Handle:
        saved = [Handle(self.gateway, "PickleFileRDD", {"kind": "saved_frames", "path": one}) for one in paths_in(path)]
        whole, *others = saved
        for other in others:
            whole = whole.union(other)
        return whole

    def broadcast(self, path: str) -> SharedValue:
        return SharedValue(self.gateway, path)

    def addFile(self, path: str, is_recursive: bool = False) -> None:
        path = os.fspath(path).removeprefix("file://")
        if "://" in path:
            refuse(f"adding a file from a URL, such as {path}")
        path = os.path.abspath(path)
        files = [path]
        if is_recursive and os.path.isdir(path):
            files = [os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names]
        for file in files:
            name = os.path.relpath(file, os.path.dirname(path))
            self._attach(file, name, "module" if name.endswith(IMPORTED_FROM) else "file")
            copy = os.path.join(self.files_folder, name)
            os.makedirs(os.path.dirname(copy), exist_ok=True)
            shutil.copyfile(file, copy)
        self.added_files.append(f"file:{path}")

    def addArchive(self, path: str) -> None:
        file, _, alias = os.fspath(path).removeprefix("file://").partition("#")
        name = os.path.basename(file)
        self._attach(file, f"{name}#{alias or name}", "archive")
        shutil.unpack_archive(file, os.path.join(self.files_folder, alias or name))

    def _attach(self, path: str, name: str, role: str) -> None:
        with open(path, "rb") as file:
            self.gateway.ask("attach", file.read(), role={role: name})

    def setCheckpointDir(self, folder: str) -> None:
        self._checkpoint_folder = os.path.join(paths_in(folder)[0], str(uuid.uuid4()))

    def getCheckpointDir(self) -> Option:
        return Option(self._checkpoint_folder)

    # Jobs.

    def setLocalProperty(self, key: str, value: str | None) -> None:
        if value is None:
            self.gateway.settings.properties.pop(key, None)
        else:
            self.gateway.settings.properties[key] = value

    def getLocalProperty(self, key: str) -> str | None:
        return self.gateway.settings.properties.get(key)

    def setJobDescription(self, description: str | None) -> None:
        self.setLocalProperty("spark.job.description", description)

    def setJobGroup(self, group: str, description: str, interrupts: bool) -> None:
        self.setLocalProperty("spark.jobGroup.id", group)
        self.setJobDescription(description)

    def setInterruptOnCancel(self, interrupts: bool) -> None:
        """Does nothing, since a cancelled task always ends its worker."""

    def addJobTag(self, tag: str) -> None:
        self.gateway.settings.tags.add(tag)

    def removeJobTag(self, tag: str) -> None:
        self.gateway.settings.tags.discard(tag)

    def getJobTags(self) -> set[str]:
        return set(self.gateway.settings.tags)

    def clearJobTags(self) -> None:
        self.gateway.settings.tags.clear()

    def cancelJobGroup(self, meant: str) -> None:
        self.gateway.cancel(lambda group, tags: group == meant)

    def cancelJobsWithTag(self, tag: str) -> None:
        self.gateway.cancel(lambda group, tags: tag in tags)

    def cancelAllJobs(self) -> None:
        self.gateway.cancel(lambda group, tags: True)

    def statusTracker(self) -> Tracker:
        return Tracker(self.gateway)


class Tracker(WithoutJvm):
    """What the engine knows of its recent jobs."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway

    def _jobs(self) -> dict[int, Any]:
        return {int(number): job for number, job in self._gateway.ask("list_jobs").items()}

    def _stages(self) -> dict[int, Any]:
        return {int(number): stage for job in self._jobs().values() for number, stage in job["stages"].items()}

    def getJobIdsForGroup(self, group: str | None) -> list[int]:
        return [number for number, job in self._jobs().items() if job["group"] == group]

    def getActiveJobIds(self) -> list[int]:
        return [number for number, job in self._jobs().items() if job["status"] == "RUNNING"]

    def getActiveStageIds(self) -> list[int]:
        return [number for number, stage in self._stages().items() if stage["active"]]

    def getJobInfo(self, number: int) -> SimpleNamespace | None:
        job = self._jobs().get(number)
        if job is None:
            return None
        return SimpleNamespace(stageIds=lambda: [int(stage) for stage in job["stages"]], status=lambda: job["status"])

    def getStageInfo(self, number: int) -> SimpleNamespace | None:
        stage = self._stages().get(number)
        if stage is None:
            return None
        return SimpleNamespace(
            currentAttemptId=lambda: 0,
            name=lambda: stage["name"],
            numTasks=lambda: stage["tasks"],
            numActiveTasks=lambda: stage["active"],
            numCompletedTasks=lambda: stage["completed"],
            numFailedTasks=lambda: stage["failed"],
        )
