"""Runs a model on a few tokens to prove how it behaves, and leaves no trace in it."""
