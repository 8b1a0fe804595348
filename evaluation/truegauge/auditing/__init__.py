"""Bias and variance of the validation techniques."""
