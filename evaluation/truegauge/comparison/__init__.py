"""Two models against each other, paired by row, by resample or by window."""
