"""Cutting production rows into windows, and measuring them."""
