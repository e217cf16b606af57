"""A stand-in for the Hugging Face Hub on 127.0.0.1, with the routes that pushing and loading a dataset use."""

import base64
import hashlib
import json
import os
import re
import socket
import threading
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

TOKEN = "hf_standin"
LICENCES = ("mit", "cc-by-4.0", "cc0-1.0", "apache-2.0", "other")
LARGEST_CARD = 500_000
MOST_OPERATIONS = 100
REPO = r"(?P<repo>[^/]+(?:/[^/]+?)?)"


@dataclass
class Repo:
    private: bool
    files: dict = field(default_factory=dict)
    commits: list = field(default_factory=list)
    """The paths of each."""

    @property
    def sha(self):
        return hashlib.sha1(repr(sorted(self.files.items())).encode()).hexdigest()

    def entries(self):
        folders = {path.rpartition("/")[0] for path in self.files} - {""}
        return [{"type": "directory", "path": path, "oid": "0" * 40} for path in folders] + [
            {"type": "file", "path": path, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}
            for path, data in self.files.items()
        ]


class Handler(BaseHTTPRequestHandler):
    def route(self):
        self.url = urlsplit(self.path)
        size = int(self.headers.get("Content-Length", 0))
        if self.command == "PUT" and self.server.cuts_uploads:
            self.server.cuts_uploads -= 1
            self.rfile.read(size // 2)
            return self.connection.shutdown(socket.SHUT_RDWR)
        self.body = self.rfile.read(size)
        if self.command == "POST" and self.headers["Authorization"] not in (None, f"Bearer {TOKEN}"):
            return self.reply({"error": "Invalid credentials in Authorization header"}, 401)
        for methods, pattern, action in ROUTES:
            if self.command in methods and (match := re.fullmatch(pattern, unquote(self.url.path))):
                found = match.groupdict()
                if "repo" in found:
                    self.repo_id = found.pop("repo")
                    self.repo = self.server.repos.get(self.repo_id)
                    if self.repo is None or (self.repo.private and self.headers["Authorization"] != f"Bearer {TOKEN}"):
                        return self.missing("RepoNotFound")
                return action(self, **found)
        return self.missing("NoSuchRoute")

    do_GET = do_HEAD = do_POST = do_PUT = route

    def log_message(self, *args):
        pass

    def reply(self, content, status=200, **headers):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in (headers | {"Content_Length": len(data)}).items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)

    def missing(self, code):
        self.reply({"error": code}, 404, X_Error_Code=code)

    def create(self):
        request = json.loads(self.body)
        name = f"{request.get('organization') or 'me'}/{request['name']}"
        self.server.repos.setdefault(name, Repo(request.get("private") or request.get("visibility") == "private"))
        self.reply({"url": f"{self.server.url}/datasets/{name}"})

    def info(self):
        siblings = [{"rfilename": path} for path in self.repo.files]
        self.reply({"id": self.repo_id, "sha": self.repo.sha, "private": self.repo.private, "siblings": siblings})

    def tree(self, folder):
        deep = parse_qs(self.url.query).get("recursive", ["false"])[0].lower() == "true"
        prefix = f"{folder}/" if folder else ""
        below = [entry for entry in self.repo.entries() if entry["path"].startswith(prefix)]
        if folder and not below:
            return self.missing("EntryNotFound")
        return self.reply([entry for entry in below if deep or "/" not in entry["path"].removeprefix(prefix)])

    def paths_info(self):
        paths = parse_qs(self.body.decode()).get("paths", [])
        self.reply([entry for entry in self.repo.entries() if entry["path"] in paths])

    def preupload(self):
        paths = [file["path"] for file in json.loads(self.body)["files"]]
        modes = {path: "lfs" if path.endswith(".parquet") else "regular" for path in paths}
        self.reply({"files": [{"path": path, "uploadMode": modes[path], "shouldIgnore": False} for path in paths]})

    def lfs_batch(self):
        objects = json.loads(self.body)["objects"]
        uploads = [item | {"actions": {"upload": {"href": f"{self.server.url}/lfs/{item['oid']}"}}} for item in objects]
        self.reply({"objects": uploads})

    def lfs_put(self, oid):
        self.server.objects[oid] = self.body
        self.reply({})

    def validate(self):
        card = json.loads(self.body)["content"]
        licence = re.search(r"^license: (.*)$", card, re.MULTILINE)
        if len(card) > LARGEST_CARD:
            return self.reply({"error": "Payload too large"}, 413)
        if licence and licence[1] not in LICENCES:
            return self.reply({"errors": [{"message": '"license" must be one of the listed ids'}]}, 400)
        return self.reply({})

    def commit(self):
        header, *lines = map(json.loads, self.body.splitlines())
        fault = self.server.commit_faults.pop(0) if self.server.commit_faults else None
        if fault == "lost":
            return self.connection.shutdown(socket.SHUT_RDWR)
        if fault == "busy":
            return self.reply({"error": "Too many requests"}, 429, RateLimit='"api";r=0;t=123')
        if fault == "down" or len(lines) > MOST_OPERATIONS:
            return self.reply({"error": "Gateway timeout"}, 504)
        if header["value"].get("parentCommit", self.repo.sha) != self.repo.sha:
            return self.reply({"error": "A commit has happened since"}, 412)
        files = dict(self.repo.files)
        for line in lines:
            value = line["value"]
            if line["key"] == "file":
                files[value["path"]] = base64.b64decode(value["content"])
            elif line["key"] == "lfsFile":
                files[value["path"]] = self.server.objects[value["oid"]]
            elif line["key"] == "deletedFile":
                del files[value["path"]]
            elif line["key"] == "deletedFolder":
                files = {path: data for path, data in files.items() if not path.startswith(value["path"])}
        if max(Counter(path.rpartition("/")[0] for path in files).values()) > self.server.files_per_folder:
            return self.reply({"error": "Too many files in a folder"}, 400)
        self.repo.files = files
        self.repo.commits.append([line["value"]["path"] for line in lines])
        if fault == "landed":
            return self.reply({"error": "Bad gateway"}, 502)
        url = f"{self.server.url}/datasets/{self.repo_id}/commit/{self.repo.sha}"
        return self.reply({"commitUrl": url, "commitOid": self.repo.sha})

    def resolve(self, path):
        if (data := self.repo.files.get(path)) is None:
            return self.missing("EntryNotFound")
        headers = {"ETag": hashlib.sha1(data).hexdigest(), "X_Repo_Commit": self.repo.sha}
        if span := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")):
            return self.reply(data[int(span[1]) : int(span[2]) + 1], 206, **headers)
        return self.reply(data, **headers)


API = f"/api/datasets/{REPO}"
ROUTES = [
    ("POST", "/api/repos/create", Handler.create),
    ("POST", "/api/validate-yaml", Handler.validate),
    ("GET", API + "(?:/revision/[^/]+)?", Handler.info),
    ("GET", API + "/tree/[^/]+/?(?P<folder>.*)", Handler.tree),
    ("POST", API + "/paths-info/.+", Handler.paths_info),
    ("POST", API + "/preupload/.+", Handler.preupload),
    ("POST", API + "/commit/.+", Handler.commit),
    ("POST", f"/datasets/{REPO}.git/info/lfs/objects/batch", Handler.lfs_batch),
    ("PUT", "/lfs/(?P<oid>.+)", Handler.lfs_put),
    ("GET HEAD", f"/datasets/{REPO}/resolve/[^/]+/(?P<path>.+)", Handler.resolve),
]


@contextmanager
def stand_in_hub(home):
    """Yields the server. For a fault, set `cuts_uploads`, or list "busy", "down" or "landed" in `commit_faults`.

    A process with its `environment` talks to it alone, and keeps its files in `home`.
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.repos, server.objects = {}, {}
        server.cuts_uploads, server.commit_faults, server.files_per_folder = False, [], 10_000
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.environment = os.environ | {
            "HF_ENDPOINT": server.url,
            "HF_TOKEN": TOKEN,
            "HF_HOME": str(home),
            "HF_HUB_DISABLE_XET": "1",
            "HF_HUB_ETAG_TIMEOUT": "60",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HF_UPDATE_DOWNLOAD_COUNTS": "0",
        }
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
