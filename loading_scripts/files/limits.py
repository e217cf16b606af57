"""The limits on input. docs/files.md states them."""

LARGEST_RECORD = 64 << 20
"""Bytes of a line, record or page, after decompression."""

TOO_LARGE = f"larger than the limit of {LARGEST_RECORD >> 20} MiB"

LARGEST_HEADER = 1 << 20

LARGEST_TOKENIZED = 2 << 20
"""Characters of one text that are tokenized to find the `max_length` tokens that stay. Each takes about 100 bytes."""

LARGEST_WORKBOOK, MOST_CELLS = 1 << 30, 50_000_000

DEEPEST_JSON = 200

DEEPEST_KEPT = 32
"""Arrow's files hold 64 levels."""

MAX_CLASSES = 100_000

MOST_LISTED_CLASSES = 10_000
"""Where a record has several, its row stores a number for each class."""

LARGEST_ID = 2**31 - 1
