"""The project's own database."""
