"""Runs a script for `fatwood submit`, once PySpark has been pointed at the engine."""

import importlib.util
import json
import os
import shlex
import signal
import sys
import threading
import time
import types
from typing import Any

# Each module that is needed, with what to give `pip` for it.
NEEDED = {
    "pyspark": "pyspark[connect]",
    "py4j": "pyspark[connect]",
    "grpc": "grpcio",
    "grpc_status": "grpcio-status",
    "pandas": "pandas",
    "pyarrow": "pyarrow",
}
OLDEST_PYSPARK = 4

# A plan of thousands of steps is as deep, and PySpark walks it by recursion.
RECURSION_LIMIT = 10_000

# A terminal's Ctrl-C reaches the script twice, since fatwood passes it on too.
REPEAT_SECONDS = 0.5


class MissingPackage(ImportError):
    """PySpark or one of its extras is not there. The message has the command that installs it."""


def check_packages() -> None:
    missing = {module: package for module, package in NEEDED.items() if importlib.util.find_spec(module) is None}
    pip = f"{shlex.quote(sys.executable)} -m pip install"
    if missing:
        packages = ["pyspark[connect]"] if "pyspark" in missing else sorted(set(missing.values()))
        raise MissingPackage(f"this Python lacks {', '.join(missing)}; run: {pip} {shlex.join(packages)}")

    import pyspark

    if int(pyspark.__version__.split(".")[0]) < OLDEST_PYSPARK:
        raise MissingPackage(f"PySpark {pyspark.__version__} is too old; run: {pip} --upgrade 'pyspark[connect]'")


def is_installed() -> bool:
    return "fatwood.context" in sys.modules


def install(url: str, conf: dict[str, str], is_master_fixed: bool) -> None:
    """Makes PySpark use the server at `url`, with `conf` as the defaults of each `SparkContext`."""
    os.environ["SPARK_CONNECT_MODE_ENABLED"] = "1"
    # As in classic Spark, `hasattr(df, "name")` tells whether there is such a column.
    os.environ["PYSPARK_VALIDATE_COLUMN_NAME_LEGACY"] = "1"
    sys.setrecursionlimit(max(sys.getrecursionlimit(), RECURSION_LIMIT))

    from fatwood import builders, context, quick
    from fatwood.gateway import Gateway

    context.install(Gateway(url), conf, is_master_fixed)
    quick.install()
    builders.install()


def main() -> None:
    launch = json.loads(os.environ.pop("FATWOOD_LAUNCH"))
    del sys.argv[0]
    script = os.path.abspath(sys.argv[0])
    try:
        with open(script, "rb") as file:
            source = file.read()
        check_packages()
    except OSError as error:
        sys.exit(f"error: {sys.argv[0]}: {error.strerror}")
    except MissingPackage as error:
        sys.exit(f"error: {error}")

    install(launch["url"], conf_of(launch), is_master_fixed=launch["master"] is not None)
    sys.path[0] = os.path.dirname(script)
    for path in map(os.path.abspath, launch["py_files"]):
        sys.path.insert(1, os.path.dirname(path) if path.endswith(".py") else path)
    end_with_parent()
    ignore_repeated_interrupts()
    run(script, source)


def conf_of(launch: dict[str, Any]) -> dict[str, str]:
    """The flags of `submit`, as the settings that `spark-submit` makes of them."""
    conf = {"spark.app.name": os.path.basename(sys.argv[0]), **dict(launch["conf"])}
    flags = {
        "spark.app.name": launch["name"],
        "spark.master": launch["master"],
        "spark.submit.pyFiles": ",".join(map(os.path.abspath, launch["py_files"])),
        "spark.files": ",".join(map(os.path.abspath, launch["files"])),
    }
    return conf | {key: value for key, value in flags.items() if value}


def end_with_parent() -> None:
    """Ends the script if fatwood is killed. PySpark would otherwise wait minutes for its server to come back."""
    parent = os.getppid()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def ignore_repeated_interrupts() -> None:
    last = -REPEAT_SECONDS

    def interrupt(number: int, frame: types.FrameType | None) -> None:
        nonlocal last
        is_repeat = time.monotonic() - last < REPEAT_SECONDS
        last = time.monotonic()
        if not is_repeat:
            raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)


def run(script: str, source: bytes) -> None:
    """Runs the script as the module `__main__`. A traceback starts with the script's own frame."""
    module = types.ModuleType("__main__")
    module.__file__ = script
    sys.modules["__main__"] = module
    try:
        exec(compile(source, script, "exec"), module.__dict__)  # noqa: S102 - running it is what was asked for.
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except Exception as error:  # noqa: BLE001 - it is shown as Python shows it.
        assert error.__traceback__ is not None
        own_frames = error.__traceback__.tb_next
        sys.excepthook(type(error), error.with_traceback(own_frames), own_frames)
        sys.exit(1)
