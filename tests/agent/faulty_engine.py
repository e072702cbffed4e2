"""A relay in front of the real Docker engine, for the faults that it will not commit on request."""

import socket
import socketserver
import threading
from contextlib import suppress

from workspaces.agent.runtimes.docker.engine import Engine

ERROR = b"HTTP/1.1 500 Internal Server Error\r\nContent-Length: 6\r\nConnection: close\r\n\r\nbroken"


class FaultyEngine(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True

    def __init__(self, path):
        super().__init__(str(path), Relay)
        self.address = f"unix://{path}"
        self.failing = False
        self.lose_answer_to = None  # the next request that has these bytes is carried out, but not answered
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()


class Relay(socketserver.BaseRequestHandler):
    def handle(self):
        self.lose_answer = False
        with socket.socket(socket.AF_UNIX) as engine, suppress(OSError):
            engine.connect(Engine().address.removeprefix("unix://"))
            threading.Thread(target=self.relay_answers, args=[engine], daemon=True).start()
            while data := self.request.recv(65536):
                if self.server.failing:
                    return self.request.sendall(ERROR)
                if self.server.lose_answer_to and self.server.lose_answer_to in data:
                    self.server.lose_answer_to, self.lose_answer = None, True
                engine.sendall(data)
        return None

    def relay_answers(self, engine):
        with suppress(OSError):
            while (data := engine.recv(65536)) and not self.lose_answer:
                self.request.sendall(data)
            self.request.shutdown(socket.SHUT_RDWR)
