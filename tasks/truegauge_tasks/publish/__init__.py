"""Telling people: the pages, status, the overview and alerts."""
