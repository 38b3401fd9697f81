"""One line of the sweep."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Line:
    """A query over the table `t`, which gives few rows."""

    name: str
    ours: str
    #: The same query in DuckDB's dialect, if that differs.
    theirs: str | None = None
    #: The file of which `t` has one copy or several.
    file: str = "values"
