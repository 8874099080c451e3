"""Each module has a `measure(ge)` that prints its tables, and a docstring that is their title."""
