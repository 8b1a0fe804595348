"""What every step of a run shares."""
