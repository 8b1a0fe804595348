"""Alerts: sending them, and keeping them until they are delivered."""
