"""Submits the examples that ship in the package `pyspark`, unchanged, and looks for what each must print.

Those that need MLlib, streaming, Hive, JDBC or Hadoop's classes are left out.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pyspark

EXAMPLES = Path(pyspark.__file__).parent / "examples/src/main/python"
PEOPLE = [("Michael", 29), ("Andy", 30), ("Justin", 19)]
FILES = {
    "examples/src/main/resources/people.json": [f'{{"name":"{name}","age":{age}}}' for name, age in PEOPLE],
    "examples/src/main/resources/people.txt": [f"{name}, {age}" for name, age in PEOPLE],
    "links": ["a b", "b a"],
    "numbers": ["3 1", "2 3"],
    "points": ["0 0", "0 2", "10 10", "10 12"],
    "samples": [f"{(-1) ** row} " + " ".join(str(row * column % 7) for column in range(10)) for row in range(20)],
}
# Each example with its arguments, and a part of its output.
CASES = {
    "als.py": "RMSE: 0.0",
    "kmeans.py points 2 0.001": "array([10., 11.])",
    "logistic_regression.py samples 2": "Final w:",
    "pagerank.py links 3": "a has rank: 1.0",
    "pi.py": "Pi is roughly 3.1",
    "sort.py numbers": "1\n2\n3\n3\n",
    "status_api_demo.py": "(9, 1)]",
    "transitive_closure.py": "TC has ",
    "wordcount.py numbers": "3: 2",
    "sql/arrow.py": "|20000102|  2|4.0|",
    "sql/basic.py": "Name: Justin",
    "sql/udtf.py": "|def|  8|",
}


def main() -> int:
    fatwood = Path(sys.argv[1]).resolve()
    failures = 0
    with tempfile.TemporaryDirectory() as folder:
        for name, lines in FILES.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_text("\n".join(lines) + "\n")
        for case, expected in CASES.items():
            script, *arguments = case.split()
            job = subprocess.run(
                [str(fatwood), "submit", EXAMPLES / script, *arguments],
                cwd=folder,
                env=os.environ | {"PYSPARK_PYTHON": sys.executable},
                capture_output=True,
                text=True,
                check=False,
            )
            has_passed = job.returncode == 0 and expected in job.stdout
            print(f"{case}: " + ("passed" if has_passed else f"FAILED\n{job.stdout}{job.stderr}"), flush=True)
            failures += not has_passed
    return failures


if __name__ == "__main__":
    sys.exit(main())
