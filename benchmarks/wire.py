"""The least client for each protocol: a socket, its framing and nothing else.

A thousand full clients in one process would measure the client library instead of the server.
"""

import base64
import os
import socket
import struct
from collections.abc import Iterator

from msgspec.json import encode

from benchmarks.processes import LOOPBACK, PATIENCE


class Connection:
    def __init__(self, port: int) -> None:
        self.socket = socket.create_connection((LOOPBACK, port), PATIENCE)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.buffer = b""

    def close(self) -> None:
        self.socket.close()

    def fill(self) -> None:
        if not (data := self.socket.recv(65_536)):
            raise ConnectionError("the server closed the connection")
        self.buffer += data

    def messages(self) -> Iterator[bytes]:
        """Take the whole messages that are in the buffer."""
        raise NotImplementedError

    def receive(self) -> bytes:
        while (message := next(self.messages(), None)) is None:
            self.fill()
        return message


class WebSocket(Connection):
    """RFC 6455 without extensions, so nothing is compressed."""

    TEXT, PING, PONG, FINAL = 0x1, 0x9, 0xA, 0x80

    def __init__(self, port: int, path: str) -> None:
        super().__init__(port)
        self.socket.sendall(
            f"GET {path} HTTP/1.1\r\nHost: {LOOPBACK}:{port}\r\nUpgrade: websocket\r\n"
            "Connection: Upgrade\r\nSec-WebSocket-Version: 13\r\n"
            f"Sec-WebSocket-Key: {base64.b64encode(os.urandom(16)).decode()}\r\n\r\n".encode()
        )
        while b"\r\n\r\n" not in self.buffer:
            self.fill()
        head, _, self.buffer = self.buffer.partition(b"\r\n\r\n")
        if head.split()[1] != b"101":
            raise ConnectionError(f"the server refused the websocket: {head!r}")

    def send(self, message: object) -> None:
        self._send_frame(self.TEXT, encode(message))

    def _send_frame(self, opcode: int, payload: bytes) -> None:
        if len(payload) < 126:
            head = struct.pack("!BB", self.FINAL | opcode, 0x80 | len(payload))
        else:
            head = struct.pack("!BBH", self.FINAL | opcode, 0x80 | 126, len(payload))
        # A mask of zeros costs the client nothing, and the server as much as any other.
        self.socket.sendall(head + bytes(4) + payload)

    def messages(self) -> Iterator[bytes]:
        while len(buffer := self.buffer) >= 2:
            start, length = 2, buffer[1]
            if length >= 126:
                start = 4 if length == 126 else 10
                length = int.from_bytes(buffer[2:start])
            if len(buffer) < start + length:
                return
            payload, self.buffer = buffer[start : start + length], buffer[start + length :]
            if buffer[0] == self.FINAL | self.TEXT:
                yield payload
            elif buffer[0] == self.FINAL | self.PING:
                self._send_frame(self.PONG, payload)
            else:
                raise ConnectionError(f"unexpected frame {buffer[0]:#x}: {payload!r:.200}")


class Listener(Connection):
    """A PostgreSQL session (protocol 3.0) whose messages are the payloads of one channel."""

    def __init__(self, port: int, password: str, channel: str) -> None:
        super().__init__(port)
        self._ready = False
        self._send(b"", struct.pack("!HH", 3, 0) + b"user\0bench\0database\0postgres\0\0")
        self.fill()  # the request for a password
        self._request(b"p", password)
        self._request(b"Q", f"LISTEN {channel}")

    def _send(self, kind: bytes, body: bytes) -> None:
        self.socket.sendall(kind + struct.pack("!I", len(body) + 4) + body)

    def _request(self, kind: bytes, text: str) -> None:
        self._ready = False
        self._send(kind, text.encode() + b"\0")
        while not self._ready:
            self.fill()
            list(self.messages())

    def messages(self) -> Iterator[bytes]:
        while len(buffer := self.buffer) >= 5:
            end = 1 + int.from_bytes(buffer[1:5])
            if len(buffer) < end:
                return
            kind, self.buffer = buffer[:1], buffer[end:]
            if kind == b"A":  # the sender's process id, the channel and the payload
                yield buffer[buffer.index(0, 9) + 1 : end - 1]
            elif kind == b"Z":
                self._ready = True
            elif kind == b"E":
                raise ConnectionError(f"PostgreSQL refused: {buffer[5:end]!r}")
