"""Programs that hold fatwood to other engines' answers. `docs/testing.md` says how to run them."""
