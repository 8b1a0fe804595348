"""Saving, registering and loading models, and keeping MLflow's alias in step."""
