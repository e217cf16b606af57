"""Finds files, and reads them in shards and blocks of records. It knows no format."""
