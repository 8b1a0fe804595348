"""Our own estimators. Stored models name these classes and their fitted attributes: rename neither."""
