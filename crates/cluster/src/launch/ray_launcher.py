"""Runs fatwood's executors as Ray tasks, until standard input ends. Its first line describes the job."""

import json
import logging
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any

import ray

# An executor's exit codes for which another try is useless.
FATAL_EXIT_CODES = (2, 3, 126, 127)


def run_executor(binary: list[Any], credentials: str, arguments: list[str]) -> None:
    """Runs on a node. If Ray kills this worker, the executor sees its input end, and follows."""
    with os.fdopen(os.memfd_create("fatwood"), "wb") as image:
        image.write(ray.get(binary[0]))
        image.flush()
        path = f"/proc/{os.getpid()}/fd/{image.fileno()}"
        with subprocess.Popen(["fatwood", *arguments], executable=path, stdin=subprocess.PIPE, text=True) as executor:
            print(credentials, end="", file=executor.stdin, flush=True)
            code = executor.wait()
    if code in FATAL_EXIT_CODES:
        raise RuntimeError(f"the executor ended with status {code}")
    if code != 0:
        time.sleep(0.2)
        raise ChildProcessError(f"the executor ended with status {code}")


def choose_threads(cores: list[int], executors: int | None, threads: int | None) -> list[int]:
    """The threads of each executor. By default, each node has one that uses all its CPUs."""
    if executors:
        return [threads or max(1, min(sum(cores) // executors, min(cores, default=1)))] * executors
    return [threads] * sum(count // threads for count in cores) if threads else cores


def own_address() -> str:
    """The address of the interface that leads to Ray's head. Connecting a datagram socket sends nothing."""
    host, port = ray.get_runtime_context().gcs_address.rsplit(":", 1)
    with socket.socket(type=socket.SOCK_DGRAM) as route:
        route.connect((host, int(port)))
        return str(route.getsockname()[0])


def launch(job: dict[str, Any]) -> list[Any]:
    """Submits a Ray task for each executor, and returns their references."""
    known = ray.nodes()  # type: ignore[no-untyped-call]
    nodes = [node["Resources"] for node in known if node["Alive"] and node["Resources"].get("CPU", 0) >= 1]
    memory_per_cpu = min((node["memory"] // node["CPU"] for node in nodes), default=1 << 30)
    driver = f"{job['host'] or own_address()}:{job['port']}"
    # As objects, neither counts against the size limit on a task, or shows among its arguments.
    # The binary's reference is in a list, so that the task fetches it itself. Ray would otherwise pin it, and
    # starts no task on a node whose pinned arguments would fill most of its store.
    binary = [ray.put(Path(job["binary"]).read_bytes())]
    credentials = ray.put(job["credentials"])
    remote: Any = ray.remote(run_executor)
    tasks = []
    for threads in choose_threads([int(node["CPU"]) for node in nodes], job["executors"], job["threads"]):
        budget = job["budget"] or int(memory_per_cpu * threads * job["budget_share"])
        placed = remote.options(
            name="fatwood executor",
            num_cpus=threads,
            memory=int(budget / job["budget_share"]),
            scheduling_strategy="SPREAD",
            max_retries=-1,
            retry_exceptions=[ChildProcessError],
        )
        sizes = ["--threads", str(threads), "--memory", str(budget)]
        tasks.append(placed.remote(binary, credentials, [job["flag"], "--credentials=-", "--driver", driver, *sizes]))
    return tasks


def main() -> None:
    job = json.loads(sys.stdin.readline())
    # This thread ends when the driver closes standard input.
    stdin_reader = threading.Thread(target=os.read, args=(sys.stdin.fileno(), 1), daemon=True)
    stdin_reader.start()
    try:
        # With "auto", Ray looks for a running cluster, and never starts one.
        ray.init(address=os.environ.get("RAY_ADDRESS") or "auto", logging_level=logging.ERROR)
    except ConnectionError as error:
        sys.exit(f"error: {error}")
    # Ray's own handler prints a stack trace.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    tasks = launch(job)
    if not tasks:
        sys.exit("error: no node of the Ray cluster has enough CPUs for an executor")
    while stdin_reader.is_alive():
        ended, running = ray.wait(tasks, num_returns=len(tasks), timeout=0.05)
        if not running:
            ray.get(ended)
            return
    # The executors are ending too. Leaving at once would have Ray kill them before they have cleaned up.
    ray.wait(tasks, num_returns=len(tasks), timeout=2)


if __name__ == "__main__":
    main()
