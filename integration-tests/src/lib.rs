//! The tests that cross crates are in `tests/`.
