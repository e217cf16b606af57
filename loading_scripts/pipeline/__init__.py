"""The steps from a source's records to a format's rows, and what consumes them: the cache, streams and builders."""
