"""Fails if the top-level modules of a crate import each other in a cycle: `import_cycles.py crates/core ...`.

A name that is imported through a re-export in `lib.rs` counts as an import of the module that it comes from. Comments,
strings and the test module at the end of a file do not count.
"""

import re
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import Path

COMMENT_OR_LITERAL = re.compile(r"""//.*|\bb?r(#*)"[\s\S]*?"\1|"(?:\\[\s\S]|[^"\\])*"|'(?:\\.|[^'\\])'""")
TEST_MODULE = re.compile(r"^#\[cfg\(test\)\]\nmod \w+ \{[\s\S]*", re.MULTILINE)
USE = re.compile(r"\buse\s+([^;]+);")
PATH_FROM_HERE = re.compile(r"\b(?:crate|super)(?:::\w+)+")

# A path such as ["crate", "storage", "Entry"].
RustPath = list[str]


def code_of(file: Path) -> str:
    return TEST_MODULE.sub("", COMMENT_OR_LITERAL.sub("", file.read_text()))


def paths_in_use(tree: str) -> Iterator[RustPath]:
    """Each path in a tree such as `a::{b, c::{self, d}}`. A name after `as` stays with the last part."""
    prefixes: list[RustPath] = [[]]
    path: RustPath = []
    for token in re.findall(r"\w+(?:\s+as\s+\w+)?|[{},*]", tree + ","):
        if token == "{":
            prefixes.append(prefixes[-1] + path)
            path = []
        elif token in ",}":
            if path:
                yield prefixes[-1] + path
            path = []
            if token == "}":
                prefixes.pop()
        else:
            path.append(token)


def homes_of_names(source: Path, modules: set[str]) -> dict[str, str]:
    """The module that each name in `lib.rs` stands for or comes from."""
    homes = {module: module for module in modules}
    for tree in USE.findall(code_of(source / "lib.rs")):
        for path in paths_in_use(tree):
            path = [part for part in path if part not in ("crate", "self")]
            if path and path[0] in modules:
                homes.setdefault(path[-1].split()[-1], path[0])
    return homes


def imports_of(file: Path, source: Path, homes: dict[str, str]) -> Iterator[str]:
    """The top-level modules that `file` names."""
    code = code_of(file)
    paths = [path for tree in USE.findall(code) for path in paths_in_use(tree)]
    paths += [path.split("::") for path in PATH_FROM_HERE.findall(USE.sub("", code))]

    # How many times `super` must be said in this file to reach the crate's root.
    depth = len(file.relative_to(source).parts)
    if file.name == "mod.rs":
        depth -= 1

    for path in paths:
        starts_at_root = path[0] == "crate" or path[:depth] == ["super"] * depth
        # The parts before the first known name are `crate`, `super`, and modules that `lib.rs` itself holds.
        names = [part.split()[0] for part in path]
        known = [name for name in names if name in homes]
        if starts_at_root and known:
            yield homes[known[0]]


def find_cycle(crate: Path) -> str | None:
    """One cycle, with a file that makes each of its imports."""
    source = crate / "src"
    modules = {entry.stem for entry in source.iterdir()} - {"lib", "main"}
    homes = homes_of_names(source, modules)

    imports: dict[str, dict[str, Path]] = {module: {} for module in modules}
    for file in sorted(source.rglob("*.rs")):
        module = Path(file.relative_to(source).parts[0]).stem
        if module in modules:
            for imported in set(imports_of(file, source, homes)) - {module}:
                imports[module].setdefault(imported, file)

    try:
        TopologicalSorter(imports).prepare()
    except CycleError as error:
        steps = pairwise(reversed(error.args[1]))
        return "\n".join(f"  {imports[module][imported]} imports {imported}" for module, imported in steps)
    return None


def main() -> int:
    status = 0
    for crate in map(Path, sys.argv[1:]):
        if cycle := find_cycle(crate):
            print(f"{crate} has an import cycle:\n{cycle}")
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
