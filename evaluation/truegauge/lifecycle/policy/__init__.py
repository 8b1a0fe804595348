"""When to alert, retrain, promote and roll back."""
