"""Spans and answers as annotation tools write them, and their places in their texts."""
