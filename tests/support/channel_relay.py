"""Stands between the bridge and its plugin, so that a test can spoil or cut their connection."""

import socket
import threading
from contextlib import suppress

from bridge.rpi.plugin_channel import CHANNEL_VARIABLE


class ChannelRelay:
    def __init__(self, home):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._address = home.root / "channel"
        self._sockets = []  # Two for each connection: the one to the plugin, and then the one to the bridge.
        port = self._listener.getsockname()[1]
        given = CHANNEL_VARIABLE.replace("RPI", 'R""PI')  # `wrap_rpi` replaces each RPI. The shell drops the quotes.
        home.wrap_rpi(
            f"invitation=$(printenv {given})\n"
            f'echo "${{invitation% *}}" > "{self._address}"\n'
            f'exec env {given}="127.0.0.1:{port} ${{invitation#* }}" RPI'
        )
        threading.Thread(target=self._serve, daemon=True).start()

    def send_to_plugin(self, data):
        self._sockets[-2].sendall(data)

    def send_to_bridge(self, data):
        self._sockets[-1].sendall(data)

    def cut(self):
        _shut(*self._sockets)

    def close(self):
        _shut(self._listener, *self._sockets)
        for each in (self._listener, *self._sockets):
            each.close()

    def _serve(self):
        with suppress(OSError):
            while True:
                plugin, _ = self._listener.accept()
                bridge = socket.create_connection(("127.0.0.1", int(self._address.read_text().rpartition(":")[2])))
                self._sockets += plugin, bridge
                for ends in ((plugin, bridge), (bridge, plugin)):
                    threading.Thread(target=_copy, args=ends, daemon=True).start()


def _copy(source, target):
    with suppress(OSError):
        while data := source.recv(65536):
            target.sendall(data)
    _shut(source, target)


def _shut(*sockets):
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
