"""Web pages as layered rows."""
