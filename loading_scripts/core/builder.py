"""`FileBuilder`, at the path that formats of other packages import it from."""

from loading_scripts.pipeline.builder import FileBuilder

__all__ = ["FileBuilder"]
