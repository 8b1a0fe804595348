"""Model versions: stored, registered, adopted and logged."""
