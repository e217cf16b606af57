"""Tokenizers, and the way from text to ids."""
