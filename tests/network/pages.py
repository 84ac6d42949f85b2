"""A web site on the loopback that answers with whatever bytes a test gives it."""

import socket
import threading
from contextlib import suppress


def page(body, kind="text/plain", status=200, **headers):
    body = body.encode() if isinstance(body, str) else body
    headers = {"content_type": kind, "content_length": len(body), "connection": "close"} | headers
    lines = "".join(f"{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items() if value is not None)
    return f"HTTP/1.1 {status} Status\r\n{lines}\r\n".encode() + body


class Site:
    """`pages` has the answer for each path, or a function that writes it. `requests` has each path and head."""

    def __init__(self):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.url, self.pages, self.requests = f"http://localhost:{self.port}", {}, []
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._answer, args=self._listener.accept()[:1], daemon=True).start()

    def _answer(self, connection):
        with connection, suppress(OSError, IndexError):
            head = connection.recv(65536).decode()
            self.requests.append((path := head.split()[1], head))
            answer = self.pages.get(path, page("", status=404))
            answer(connection) if callable(answer) else connection.sendall(answer)

    def close(self):
        with self._listener, suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
