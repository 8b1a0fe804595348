"""Running on this machine: a temporary Prefect server, `truegauge up`, and runs whose process died."""
