"""A project that lives in memory, for `replay` and for tests."""
