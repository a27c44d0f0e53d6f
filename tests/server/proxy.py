"""A TCP proxy on loopback that loses bytes and cuts connections on demand."""

import socket
import threading
import time
from contextlib import suppress


class Proxy:
    def __init__(self, port):
        self.target = port
        self.refusing = False
        self.cut_on_reply = None  # bytes: cut instead of passing on the server's chunk with them
        self.cut_on_request = None
        self.muted = False
        self.pause = 0  # seconds after each chunk
        self.cuts = self.connections = 0
        self.received = 0  # bytes, from the server
        self._sockets = []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"ws://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        self.cuts += 1
        sockets, self._sockets = self._sockets, []
        for each in sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def close(self):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.cut()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                try:
                    if self.refusing:
                        raise ConnectionRefusedError
                    server = socket.create_connection(("127.0.0.1", self.target))
                except OSError:
                    client.close()
                    continue
                self.connections += 1
                self._sockets += [client, server]
                for each in client, server:
                    each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                for ends in (client, server, False), (server, client, True):
                    threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source, sink, replies):
        with suppress(OSError):
            while chunk := source.recv(65536):
                if replies and self.cut_on_reply and self.cut_on_reply in chunk:
                    self.cut_on_reply = None
                    return self.cut()
                if not replies and self.cut_on_request:
                    self.cut_on_request = None
                    return self.cut()
                if not self.muted:
                    self.received += len(chunk) * replies
                    sink.sendall(chunk)
                    time.sleep(self.pause)
            if not self.muted:
                sink.shutdown(socket.SHUT_RDWR)
        return None
