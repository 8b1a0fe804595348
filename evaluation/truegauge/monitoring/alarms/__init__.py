"""Whether a series of windows has dropped, falls short, or has stopped."""
