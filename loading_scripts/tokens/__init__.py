"""Tokenizers, and text to ids."""
