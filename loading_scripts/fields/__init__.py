"""A field turns some keys of each record into columns: texts, labels, tags, vectors and kept columns."""
