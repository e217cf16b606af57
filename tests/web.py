"""A file server on 127.0.0.1 for the working directory, with or without ranges and lengths."""

import re
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = self.server.root / unquote(self.path).lstrip("/")
        if not path.is_file():
            return self.send_error(404)
        data = path.read_bytes()
        span = self.server.kind == "ranges" and re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        data = data[int(span[1]) : int(span[2]) + 1] if span else data
        self.send_response(206 if span else 200)
        if self.server.kind != "no length":
            self.send_header("Content-Length", len(data))
        self.end_headers()
        with suppress(ConnectionError):
            self.wfile.write(data if self.command == "GET" else b"")
        return None

    do_HEAD = do_GET

    def log_message(self, *args):
        pass


@contextmanager
def serving(kind):
    """Yields the server's URL. `kind` is "ranges", "no ranges" or "no length"."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.kind, server.root = kind, Path.cwd()
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
