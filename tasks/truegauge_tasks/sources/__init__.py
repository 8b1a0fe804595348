"""Readers. Plain functions that load neither Prefect nor MLflow."""
