"""Makes a kernel wait for its listeners. By itself it drops output for one that is 1,000 messages behind.

IPython runs a copy of this as the workspace's `ipython_kernel_config.py`, on the image's Python.
"""

from typing import Any

import zmq
from ipykernel.kernelapp import IPKernelApp

PATIENCE_MILLISECONDS = 8000  # under the 10 seconds after which a flush complains

_init_iopub = IPKernelApp.init_iopub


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
