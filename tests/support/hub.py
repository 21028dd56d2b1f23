"""A Hugging Face Hub on loopback. tests/interop/test_hub_client.py holds it to the real client."""

import hashlib
import json
import re

from tests.support.repository import Site

OFFICIAL = "pollen-robotics/microduck-policies"


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def _blob_id(data):
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


def _commit(files):
    return hashlib.sha1(repr(sorted(files.items())).encode()).hexdigest()


def _tree_entry(name, data):
    entry = {"type": "file", "path": name, "size": len(data), "oid": _blob_id(data)}
    if name.endswith(".onnx"):
        digest = hashlib.sha256(data).hexdigest()
        entry["oid"] = _blob_id(f"a pointer to {digest}".encode())
        entry["lfs"] = {"oid": digest, "size": len(data), "pointerSize": 131}
    return entry


class LocalHub(Site):
    """`repos` maps a repository, a revision and a file's name to its bytes.

    An ONNX file is a large file: a redirect leads to it, and it obeys `cut_after_bytes` and
    `may_finish`. `damage` maps a file's name to the bytes that are sent in its place.
    """

    def __init__(self):
        super().__init__(None)
        self.repos = {}
        self.damage = {}
        self.env = {"HF_ENDPOINT": self.url, "no_proxy": "127.0.0.1"}

    def publish(self, revision, files, repo=OFFICIAL):
        self.repos.setdefault(repo, {})[revision] = dict(files)

    @property
    def downloads(self):
        return [path.rpartition("/")[2] for path, _ in self.requests if path.startswith("/lfs/")]

    def serve(self, request, path, query):
        if path == "/api/models":
            found = [repo for repo in self.repos if query.get("search", [""])[0] in repo]
            models = [{"id": repo, "likes": 3, "downloads": 40} for repo in found]
            return request.reply(200, json.dumps(models[: int(query["limit"][0])]))
        parts = re.fullmatch(r"(?:/api/models|/lfs)?/([^/]+/[^/]+)/(\w+)/?([^/]*)/?(.*)", path)
        repo, action, revision, name = parts.groups()
        if repo not in self.repos:
            return request.reply(401, headers={"X-Error-Code": "RepoNotFound"})
        revisions = self.repos[repo]
        if action == "refs":
            refs = [
                {"name": each, "ref": f"refs/tags/{each}", "targetCommit": _commit(files)}
                for each, files in revisions.items()
            ]
            tags = [ref for ref in refs if ref["name"] != "main"]
            return request.reply(200, json.dumps({"tags": tags, "branches": [], "converts": []}))
        files = ({_commit(each): each for each in revisions.values()} | revisions).get(revision)
        if files is None or (name and name not in files):
            return request.reply(404)
        if action == "tree":
            folder = {"type": "directory", "path": "runs.onnx", "size": 0, "oid": "0" * 40}
            return request.reply(
                200, json.dumps([folder, *map(_tree_entry, files, files.values())])
            )
        if action == "revision":
            return request.reply(200, json.dumps({"id": repo, "sha": _commit(files)}))
        return self._serve_file(request, path, name, files)

    def _serve_file(self, request, path, name, files):
        entry = _tree_entry(name, files[name])
        headers = {"X-Repo-Commit": _commit(files), "ETag": f'"{entry["oid"]}"'}
        if "lfs" in entry and not path.startswith("/lfs/"):
            headers["X-Linked-Etag"] = f'"{entry["lfs"]["oid"]}"'
            headers["X-Linked-Size"] = entry["size"]
            return request.reply(302, headers=headers | {"Location": f"{self.url}/lfs{path}"})
        data = self.damage.get(name, files[name])
        status = 200
        if span := re.match(r"bytes=(\d+)-", request.headers["Range"] or ""):
            headers["Content-Range"] = f"bytes {span[1]}-{len(data) - 1}/{len(data)}"
            data = data[int(span[1]) :]
            status = 206
        request.reply(status, headers=headers, length=len(data))
        if "lfs" in entry:
            self.may_finish.wait()
            data = data[: self.cut_after_bytes.pop(0)] if self.cut_after_bytes else data
        return request.command == "HEAD" or request.wfile.write(data)
