"""A worker process, which runs the calls that the engine sends it, one after the other."""

import fcntl
import importlib
import json
import os
import pickle
import shutil
import signal
import socket
import sys
import traceback
from dataclasses import dataclass
from typing import Any, NoReturn

from fatwood.channel import HAS_ENDED, HAS_FAILED, Channel

# The engine stops using a worker a minute before this.
IDLE_SECONDS = 600
RDD_FUNCTION = 0


@dataclass
class Request:
    """What to do with a function. `crates/connect/src/python/call.rs` describes the fields."""

    eval_type: int
    partition: int
    passed: int
    keys: int
    keywords: list[str]
    zone: str
    max_rows: int


@dataclass
class Command:
    """A function that has been unpickled."""

    content: Any
    accumulators: list[Any]
    # What a function of iterators has in hand between the batches of one task.
    state: Any = None


def main() -> None:
    # The socket and the lifeline move aside, so that the program's functions can print and start programs.
    channel = Channel(socket.socket(fileno=os.dup(0)))
    end_with(os.dup(1))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)

    files_folder = os.path.join(sys.path[0], "files")
    os.mkdir(files_folder)
    sys.path[1:1] = [files_folder, *sys.argv[1:]]
    worker = Worker(channel, files_folder)
    while channel.wait(IDLE_SECONDS):
        worker.serve_call()


def end_with(lifeline: int) -> None:
    """Has the kernel end this process when the engine's end of a pipe is closed, whatever Python is doing then."""
    signal.signal(signal.SIGIO, signal.SIG_DFL)
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpgrp())
    fcntl.fcntl(lifeline, fcntl.F_SETFL, fcntl.fcntl(lifeline, fcntl.F_GETFL) | os.O_ASYNC)


class Worker:
    def __init__(self, channel: Channel, files_folder: str) -> None:
        self.channel = channel
        self.files_folder = files_folder
        # These hold the attachments by their ids.
        self.pickles: dict[int, bytes] = {}
        self.commands: dict[int, Command] = {}
        self.broadcasts: dict[int, tuple[int, str]] = {}
        # The attempt that `commands` were unpickled for.
        self.task: list[int] = []
        # The attachments that have been received, and not yet put in their place.
        self.pending: list[tuple[int, Any, bytes]] = []

    def serve_call(self) -> None:
        header = json.loads(self.channel.receive())
        self.pending += [(number, role, self.channel.receive()) for number, role in header["attachments"]]
        first = self.channel.receive()
        try:
            updates = self.run(header, first)
        except Exception as error:  # noqa: BLE001 - the engine reports it.
            outcome = HAS_FAILED, described(error).encode(errors="replace")
        else:
            outcome = HAS_ENDED, updates
        sys.stdout.flush()
        self.channel.end_call(*outcome)

    def run(self, header: dict[str, Any], first: bytes) -> bytes:
        """Runs one call, and gives what it has added to accumulators."""
        version = f"{sys.version_info.major}.{sys.version_info.minor}"
        if header["version"] != version:
            raise RuntimeError(
                f"the program has Python {header['version']}, and its worker has {version} ({sys.executable}); "
                "PYSPARK_PYTHON names the Python to use"
            )
        while self.pending:
            self.attach(*self.pending[0])
            del self.pending[0]
        for number in header["forgotten"]:
            self.forget(number)
        self.enter_task(*header["task"])

        command = self.command(header["command"], header["task"])
        request = Request(**header["request"])
        try:
            if request.eval_type == RDD_FUNCTION:
                function, _profiler, deserializer, serializer = command.content
                records = function(request.partition, deserializer.load_stream(self.channel.input_stream()))
                serializer.dump_stream(records, self.channel.writer)
            else:
                from fatwood.evaluation import evaluate

                evaluate(command, request, first, self.channel)
        finally:
            updates = take_updates(command.accumulators)
        return updates

    def attach(self, number: int, role: Any, content: bytes) -> None:
        from pyspark.core.broadcast import Broadcast, _broadcastRegistry

        if role == "command":
            self.pickles[number] = content
            return
        [(kind, name)] = role.items()
        if kind == "broadcast":
            path = self.save(f"../broadcast-{name}", content)
            _broadcastRegistry[name] = Broadcast(path=path)
            self.broadcasts[number] = (name, path)
        elif kind == "archive":
            name, _, alias = name.partition("#")
            shutil.unpack_archive(self.save(f"../archives/{name}", content), f"{self.files_folder}/{alias or name}")
        else:
            path = self.save(name, content)
            if kind == "module" and not name.endswith(".py"):
                sys.path.insert(1, path)
            importlib.invalidate_caches()

    def save(self, name: str, content: bytes) -> str:
        path = os.path.normpath(os.path.join(self.files_folder, name))
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "wb") as file:
            file.write(content)
        return path

    def forget(self, number: int) -> None:
        from pyspark.core.broadcast import _broadcastRegistry

        self.pickles.pop(number, None)
        self.commands.pop(number, None)
        if number in self.broadcasts:
            name, path = self.broadcasts.pop(number)
            del _broadcastRegistry[name]
            os.remove(path)

    def enter_task(self, job: int, stage: int, partition: int, attempt: int) -> None:
        from pyspark import BarrierTaskContext, SparkFiles, TaskContext

        BarrierTaskContext.get = refuse_barrier

        SparkFiles._is_running_on_worker = True
        SparkFiles._root_directory = self.files_folder
        task = TaskContext._getOrCreate()
        task._stageId, task._partitionId, task._attemptNumber = stage, partition, attempt
        task._taskAttemptId = stage << 40 | partition << 8 | attempt
        task._cpus, task._localProperties, task._resources = 1, {}, {}

    def command(self, number: int, task: list[int]) -> Command:
        """A function. It is unpickled for each task, so that no task sees what another has done to it."""
        from pyspark.accumulators import _accumulatorRegistry

        if task != self.task:
            self.task = task
            self.commands.clear()
        if number not in self.commands:
            _accumulatorRegistry.clear()
            content = pickle.loads(self.pickles[number])
            self.commands[number] = Command(content, list(_accumulatorRegistry.values()))
        return self.commands[number]


def refuse_barrier() -> NoReturn:
    """A barrier stage runs as any other does, so its tasks must not wait for each other."""
    raise NotImplementedError("not supported: BarrierTaskContext, since tasks are not started together")


def take_updates(accumulators: list[Any]) -> bytes:
    updates = [(accumulator.aid, accumulator._value) for accumulator in accumulators]
    pickled = pickle.dumps(updates) if updates else b""
    for accumulator in accumulators:
        accumulator._value = accumulator.accum_param.zero(accumulator._value)
    return pickled


def described(error: Exception) -> str:
    """The traceback of `error`, without the frames of this package."""
    if isinstance(error, ModuleNotFoundError) and error.name in ("pyspark", "pandas", "pyarrow"):
        return f"a worker lacks {error.name}; run: {sys.executable} -m pip install 'pyspark[connect]'"
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(os.path.dirname(__file__))]
    return "".join(report.format())
