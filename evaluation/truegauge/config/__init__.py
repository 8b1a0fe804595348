"""The project file, as one pydantic model per section."""
