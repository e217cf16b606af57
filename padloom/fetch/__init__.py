"""Our subclasses of `datasets`' classes, and the fast batch fetch from their Arrow buffers."""
