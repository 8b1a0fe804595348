"""The retraining policy, challengers, and replay."""
