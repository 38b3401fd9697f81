"""Times every function, cast, operator and kind of scan beside DuckDB, and prints the worst ratio first."""
