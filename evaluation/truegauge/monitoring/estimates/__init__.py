"""A window's score before its labels come."""
