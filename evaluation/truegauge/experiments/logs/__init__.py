"""From the rows of an experiment's log to each unit's arm, time, covariates and metrics."""
