"""Exports: Parquet shards, a tokenizer and a dataset card, in a folder or on the Hub. See docs/sharing.md."""
