"""Serves a folder of releases on loopback, as a static site or as GitHub's API and storage."""

import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

API = "/repos/ducks/duck/releases"


class Site(ThreadingHTTPServer):
    """Serves `folder`. The attributes below make it misbehave."""

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder = folder
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.sent_bytes = 0
        self.honours_range = True
        self.cut_after_bytes = []
        """For each archive request in turn, how many bytes to send before disconnecting."""
        self.may_finish = threading.Event()
        """While it is clear, an archive stops half-way."""
        self.may_finish.set()
        self.fixed_replies = {}

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.may_finish.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Stay quiet, because the tests disconnect on purpose."""

    def serve(self, request, path, query):
        file = self.folder / path.lstrip("/")
        if not file.is_file():
            return request.reply(404)
        data = file.read_bytes()
        status = 200
        headers = {}
        if self.honours_range and (
            span := re.match(r"bytes=(\d+)-", request.headers["Range"] or "")
        ):
            start = int(span[1])
            if start >= len(data):
                return request.reply(416)
            headers = {"Content-Range": f"bytes {start}-{len(data) - 1}/{len(data)}"}
            data = data[start:]
            status = 206
        request.reply(status, headers=headers, length=len(data))
        if path.endswith(".tar.zst"):
            data = data[: self.cut_after_bytes.pop(0)] if self.cut_after_bytes else data
        self.sent_bytes += len(data)
        request.wfile.write(data[: len(data) // 2])
        if path.endswith(".tar.zst"):
            self.may_finish.wait()
        return request.wfile.write(data[len(data) // 2 :])


class GitHub(Site):
    """Assets redirect to `storage`, another origin."""

    def __init__(self, storage):
        super().__init__(storage.folder)
        self.storage = storage
        self.releases = []
        self.quota = 60
        self.token = None

    def add(self, tag, version=None, **flags):
        names = [path.name for path in self.folder.glob(f"*{version}*")] if version else []
        assets = [
            {
                "name": name.removeprefix(f"{version}."),
                "url": f"{self.url}{API}/assets/{name}",
                "browser_download_url": f"{self.url}/download/{name}",
            }
            for name in names
        ]
        self.releases.append({"tag_name": tag, "assets": assets, **flags})

    def serve(self, request, path, query):
        name = path.rpartition("/")[2]
        browser = path.startswith("/download/")
        if request.headers["Authorization"] not in (None, f"Bearer {self.token}"):
            return request.reply(401, '{"message": "Bad credentials"}')  # Even if it is public.
        if self.token and (browser or request.headers["Authorization"] != f"Bearer {self.token}"):
            return request.reply(404)
        if not browser:
            self.quota -= 1
        if self.quota < 0:
            exhausted = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": int(time.time()) + 1210}
            return request.reply(403, headers=exhausted)
        wants_bytes = request.headers["Accept"] == "application/octet-stream"
        if browser or (path.startswith(f"{API}/assets/") and wants_bytes):
            return request.reply(302, headers={"Location": f"{self.storage.url}/{name}?sig=hush"})
        if path == API:
            size = min(100, int(query.get("per_page", [30])[0]))
            page = int(query["page"][0])
            more = len(self.releases) > page * size
            link = {"Link": f'<{self.url}{API}?page={page + 1}>; rel="next"'} if more else {}
            return request.reply(200, json.dumps(self.releases[(page - 1) * size :][:size]), link)
        found = [each for each in self.releases if path == f"{API}/tags/{each['tag_name']}"]
        return request.reply(200, json.dumps(found[0])) if found else request.reply(404)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        self.server.requests.append((url.path, self.headers))
        if url.path in self.server.fixed_replies:
            self.reply(*self.server.fixed_replies[url.path])
        else:
            self.server.serve(self, unquote(url.path), parse_qs(url.query))

    do_HEAD = do_GET  # noqa: N815

    def reply(self, status, text="", headers=(), length=None):
        self.send_response(status)
        for name, value in {"Content-Length": length or len(text), **dict(headers)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass
