"""Makes a kernel send its output in small messages, and wait for its listeners to read them.

By itself it sends all that was printed in a fifth of a second as one message, of which the server holds many
copies, and it drops output for a listener that is 1,000 messages behind.

IPython runs a copy of this as the workspace's `ipython_kernel_config.py`, on the image's Python.
"""

from typing import Any

import zmq
from ipykernel.iostream import OutStream
from ipykernel.kernelapp import IPKernelApp

PATIENCE_MILLISECONDS = 8000  # under the 10 seconds after which a flush complains
FLUSH_AFTER_CHARACTERS = 500_000

_init_iopub = IPKernelApp.init_iopub
_write = OutStream.write


def write(stream: Any, text: str) -> Any:
    written = _write(stream, text)
    stream.characters_since_flush += len(text)
    if stream.characters_since_flush >= FLUSH_AFTER_CHARACTERS:
        stream.characters_since_flush = 0
        stream.flush()
    return written


def init_iopub(app: Any, context: Any) -> None:
    _init_iopub(app, context)
    socket = app.iopub_thread.socket
    send = socket.send_multipart

    def send_patiently(*args: Any, **kwargs: Any) -> Any:
        try:
            return send(*args, **kwargs)
        except zmq.Again:
            # A listener has stopped reading. After one drop, ZeroMQ leaves it out until it reads again.
            socket.setsockopt(zmq.XPUB_NODROP, 0)
            try:
                return send(*args, **kwargs)
            finally:
                socket.setsockopt(zmq.XPUB_NODROP, 1)

    socket.setsockopt(zmq.XPUB_NODROP, 1)
    socket.setsockopt(zmq.SNDTIMEO, PATIENCE_MILLISECONDS)
    socket.send_multipart = send_patiently


IPKernelApp.init_iopub = init_iopub
OutStream.characters_since_flush = 0
OutStream.write = write
