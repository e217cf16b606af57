"""Turns the fields of a record into columns: texts, labels and kept columns. `RecordBuilder` puts them together."""
