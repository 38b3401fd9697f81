"""The input files, made once and kept outside the repository."""

import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

from places import DATA


def made(name: str, make: Callable[[Path], object]) -> Path:
    """A folder that `make` has filled. It is read once, so that every engine finds it in the page cache."""
    folder, partial = DATA / name, DATA / f"{name}.partial"
    if not folder.exists():
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        make(partial)
        partial.rename(folder)
    subprocess.run(["cat", *folder.iterdir()], stdout=subprocess.DEVNULL, check=True)
    return folder


def tpch(scale: int, kind: str, *options: str) -> dict[str, str]:
    """The path of each TPC-H table."""
    command = ["tpchgen-cli", kind, "-s", str(scale), *options, "--output-dir"]
    folder = made(f"tpch-{scale}-{kind}", lambda partial: subprocess.run([*command, partial], check=True))
    return {file.stem: str(file) for file in folder.iterdir()}
