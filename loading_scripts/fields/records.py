"""`RecordBuilder` and `RecordConfig`, at the path that formats of other packages import them from."""

from loading_scripts.core.options import RecordConfig
from loading_scripts.pipeline.builder import RecordBuilder

__all__ = ["RecordBuilder", "RecordConfig"]
