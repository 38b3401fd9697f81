"""Each block of Python in the pages about PySpark is submitted, and must print the block of text that follows it."""

import re
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / page for page in ["README.md", "docs/python.md", "docs/from-spark.md"]]
EXAMPLES = [
    pytest.param(source, shown, id=page.name)
    for page in PAGES
    for source, shown in re.findall(r"```python\n(.*?)```\s*(?:```text\n(.*?)```)?", page.read_text(), re.DOTALL)
]
assert EXAMPLES


@pytest.mark.parametrize(("source", "shown"), EXAMPLES)
def test_an_example_prints_what_it_shows(jobs, source, shown):
    shutil.copytree(ROOT / "samples", jobs.folder / "samples")
    assert jobs.output(source, prelude="") == shown
