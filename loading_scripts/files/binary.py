"""Names a file that is no text for what it is."""

import re

from loading_scripts.files.errors import FormatError

RENAME, EXPORT, UNPACK = "Give its name the extension {}.", "Save its table as CSV or Parquet.", "Unpack it."
KINDS = {
    rb"\x1f\x8b": ("gzip data", RENAME.format(".gz")),
    rb"\x28\xb5\x2f\xfd": ("Zstandard data", RENAME.format(".zst")),
    rb"BZh\d1AY&SY": ("bzip2 data", RENAME.format(".bz2")),
    rb"\xfd7zXZ": ("xz data", RENAME.format(".xz")),
    rb"PAR1\x15": ("a Parquet file", RENAME.format(".parquet")),
    rb"ARROW1\0|\xff{4}": ("an Arrow file", RENAME.format(".arrow")),
    rb"PK\x03\x04": ("a zip archive or an office file", RENAME.format(".zip or .xlsx, if it is one of those")),
    rb"\xd0\xcf\x11\xe0": ("an old or encrypted Excel or Word file", "Save it as .xlsx with no password, or as CSV."),
    rb"7z\xbc\xaf": ("a 7-Zip archive", UNPACK),
    rb"Rar!\x1a": ("a RAR archive", UNPACK),
    rb".{257}ustar[ \0]*\0": ("a tar archive", UNPACK),
    rb"SQLite format 3\0": ("an SQLite database", EXPORT),
    rb"\x80[\x02-\x05]": ("a Python pickle", EXPORT),
    rb"\x93NUMPY": ("a NumPy array", EXPORT),
    rb"\x89HDF": ("an HDF5 file", EXPORT),
    rb"Obj\x01": ("an Avro file", EXPORT),
    rb"FEA1\0": ("a Feather file of version 1", EXPORT),
    rb"%PDF-\d": ("a PDF document", "Extract its text first."),
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a": ("an image", "Leave it out."),
}


def refuse_binary(name: str, start: bytes) -> None:
    """`start` is the file's first 512 bytes."""
    for pattern, (kind, fix) in KINDS.items():
        if re.match(pattern, start, re.DOTALL):
            raise FormatError(f"{name}:1: this is {kind}, not text. {fix}")
