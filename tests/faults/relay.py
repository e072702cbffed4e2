"""A TCP relay on loopback that can be cut, to stand for the network between a host and the control plane."""

import socket
import threading
from contextlib import suppress


class Relay:
    """While it is cut, connections are accepted and hear nothing, as when packets are dropped."""

    def __init__(self, target_port):
        self._target = ("127.0.0.1", target_port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self._is_cut = False
        self._sockets = set()
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        self._is_cut = True

    def mend(self):
        """Connections that lost bytes cannot go on, so they are reset."""
        damaged, self._is_cut = list(self._sockets), False
        self._hang_up(*damaged)

    def close(self):
        self._hang_up(self._listener, *self._sockets)

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                try:
                    far = socket.create_connection(self._target)
                except OSError:
                    near.close()
                    continue
                self._sockets |= {near, far}
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self._carry, args=ends, daemon=True).start()

    def _carry(self, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                if not self._is_cut:
                    sink.sendall(data)
        self._hang_up(source, sink)

    def _hang_up(self, *sockets):
        for each in sockets:
            self._sockets.discard(each)
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()
