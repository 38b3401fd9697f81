"""Where things are. `bench/run` sets the two variables."""

import os
from pathlib import Path

SOURCE = Path(__file__).resolve().parent
HOME = Path(os.environ["FATWOOD_BENCH_DIR"])
DATA = HOME / "data"
RELEASE = Path(os.environ["CARGO_TARGET_DIR"]) / "release"
