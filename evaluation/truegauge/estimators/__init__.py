"""Fitting and asking estimators: other libraries' models, training functions, and batched fits."""
