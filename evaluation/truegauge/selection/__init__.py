"""Candidates, search, and the choice of a winner."""
