"""Replays the tasks of an event log on any number of simulated slots.

Each task takes the CPU time that it was measured to take, and starts once all that it waited for has ended and a slot
is free. The driver's own work counts as tasks. What the simulation leaves out: cores share caches and memory, and
handing out a task takes time.
"""

import heapq
import json
import math
from collections import defaultdict, deque
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(eq=False)
class Step:
    """Pieces of work that can run at once, when some other steps have ended."""

    after: list["Step"]
    seconds: list[float] = field(default_factory=list)


def steps_in(log: Path) -> list[Step]:
    """The steps of the jobs in `log`."""
    steps: list[Step] = []

    def add(after: list[Step], *seconds: float) -> Step:
        steps.append(Step(after, list(seconds)))
        return steps[-1]

    job_starts: dict[int, Step] = {}
    job_ends: dict[int, Step] = {}
    stages: dict[int, Step] = {}
    stages_of_job: dict[int, list[Step]] = defaultdict(list)
    for event in map(json.loads, log.read_text().splitlines()):
        match event["event"]:
            case "job_started":
                job_starts[event["job"]] = add([job_ends[job] for job in event["after"]], event["driver_seconds"])
            case "stage_started":
                parents = [stages[parent] for parent in event["parents"] if parent in stages]
                stages[event["stage"]] = add([job_starts[event["job"]], *parents])
                stages_of_job[event["job"]].append(stages[event["stage"]])
            case "task_ended":
                stage = stages[event["stage"]]
                stage.seconds.append(max(event["cpu_seconds"] - event["shared_seconds"], 0))
                if event["serial_seconds"]:
                    # A broadcast table is built before the stage's tasks go on, on as many slots as it kept busy.
                    pieces = math.floor(max(event["shared_seconds"] / event["serial_seconds"], 1))
                    rest = max(event["shared_seconds"] - pieces * event["serial_seconds"], 0)
                    stage.after = [add(stage.after, *[event["serial_seconds"]] * pieces, rest)]
            case "job_ended":
                job = event["job"]
                job_ends[job] = add([job_starts[job], *stages_of_job[job]], event["driver_seconds"])
    return steps


def seconds_on(slots: int, steps: list[Step]) -> float:
    """How long `steps` take if so many `slots` take their pieces in the order in which they become ready."""
    followers: dict[Step, list[Step]] = defaultdict(list)
    for step in steps:
        for earlier in step.after:
            followers[earlier].append(step)
    steps_awaited = {step: len(step.after) for step in steps}
    pieces_left = {step: len(step.seconds) or 1 for step in steps}

    ready: deque[tuple[float, Step]] = deque()

    def release(step: Step) -> None:
        ready.extend((seconds, step) for seconds in step.seconds or [0.0])

    for step in steps:
        if not step.after:
            release(step)

    now = 0.0
    running: list[tuple[float, int, Step]] = []
    while ready or running:
        while ready and len(running) < slots:
            seconds, step = ready.popleft()
            heapq.heappush(running, (now + seconds, id(step), step))
        now, _, step = heapq.heappop(running)
        pieces_left[step] -= 1
        if pieces_left[step] == 0:
            for follower in followers[step]:
                steps_awaited[follower] -= 1
                if steps_awaited[follower] == 0:
                    release(follower)
    return now
