"""Fitted models, and what a registered version keeps."""
