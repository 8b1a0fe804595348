"""The steps of a monitoring run."""
