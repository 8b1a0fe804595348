"""Each metric once, on weighted arrays."""
