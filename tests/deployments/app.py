"""A person's own server, for tests. It answers with the text of version.txt, and has a few odd pages."""

import json
import os
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        if self.path == "/crash":
            os._exit(3)
        if self.path == "/moved":
            self.answer("", 302, Location="/")
        elif self.path.startswith("/echo"):
            facts = {"path": self.path, "headers": dict(self.headers), "home": os.listdir(Path.home())}
            self.answer(json.dumps(facts), **{"Set-Cookie": "mine=1"})
        else:
            time.sleep(float(self.path.partition("?seconds=")[2] or 0))
            self.answer(Path("version.txt").read_text())

    def do_POST(self):
        self.answer(str(len(self.rfile.read(int(self.headers.get("Content-Length", 2**30))))))

    def answer(self, text, status=200, **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(text), "Content-Type": "text/plain", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())


print("Listening")
ThreadingHTTPServer(
    ("127.0.0.1", int(sys.argv[1] if sys.argv[1:] else os.environ["PORT"])), Handler
).serve_forever()
