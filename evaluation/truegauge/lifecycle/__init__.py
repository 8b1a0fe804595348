"""A model's life in production: the monitoring cycle, its decisions, retraining and replay."""
