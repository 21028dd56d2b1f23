"""A fake service on a unix socket, for replies that a real one seldom gives."""

import contextlib
import json
import socketserver
import threading


def error(code, message="no"):
    return {"error": {"code": code, "message": message}}


def event(method, params):
    return {"method": method, "params": params}


def welcome(version="0.1.0", revision=None, api=41):
    return [{"result": {"api_version": api, "daemon_version": version, "revision": revision}}]


@contextlib.contextmanager
def scripted_service(path, script):
    """`script` maps a method to its reply lines. Yields the list of methods called so far."""
    received = []
    script = {"hello": welcome(), **script}

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            with contextlib.suppress(ConnectionError):
                for request in map(json.loads, self.rfile):
                    received.append(request["method"])
                    for line in script.get(request["method"], [error(-32601)]):
                        reply = line if "method" in line else {"id": request.get("id"), **line}
                        self.wfile.write(json.dumps({"jsonrpc": "2.0", **reply}).encode() + b"\n")

    path.parent.mkdir(parents=True, exist_ok=True)
    with socketserver.ThreadingUnixStreamServer(str(path), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield received
        finally:
            server.shutdown()
            path.unlink()
