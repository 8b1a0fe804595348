"""Techniques, resamples, the fitting engine and intervals."""
