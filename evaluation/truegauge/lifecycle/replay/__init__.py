"""Running a history through the policies."""
