"""The steps of the online flow."""
