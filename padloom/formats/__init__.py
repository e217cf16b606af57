"""`Format`, the registry of formats, and what a dataset knows of where it came from."""
