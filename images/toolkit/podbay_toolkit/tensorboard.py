"""What Lab's TensorBoard button starts. Until TensorBoard is installed, a page there says so.

Usage: python -m podbay_toolkit.tensorboard PORT
"""

import os
import shutil
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

from podbay_toolkit import enter

NOTICE = b"This workspace has no TensorBoard. Run `pip install tensorboard`; this page then turns into it.\n"


class Notice(BaseHTTPRequestHandler):
    """The page that says how to install TensorBoard."""

    def do_GET(self) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "text/plain")
        self.send_header("Refresh", "5")
        self.end_headers()
        self.wfile.write(NOTICE)

    def log_message(self, *args: object) -> None:
        pass


def main(port: str) -> None:
    """Serve the notice until TensorBoard is installed, and then become TensorBoard."""
    variables = enter.enter_session(dict(os.environ))
    with HTTPServer(("127.0.0.1", int(port)), Notice) as server:
        server.timeout = 1
        while not shutil.which("tensorboard", path=variables["PATH"]):
            server.handle_request()
    options = ["--host=127.0.0.1", f"--port={port}", f"--logdir={variables['PODBAY_NOTEBOOKS']}"]
    enter.execute(["tensorboard", *options], variables)


if __name__ == "__main__":
    main(sys.argv[1])
