"""Broken columns and drift, which need no labels."""
