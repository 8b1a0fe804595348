"""Production windows, the drop alarm and drift."""
