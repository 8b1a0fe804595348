"""A/B tests: fixed, sequential, power and sample ratio."""
