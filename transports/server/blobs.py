"""Blobs over HTTP: `POST /blobs` and `GET /blobs/<id>`, streamed both ways."""

import asyncio
import re
from collections.abc import AsyncIterator
from functools import partial

import msgspec
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse

from crux import limits, requests
from crux.blobs.requests import CHUNK, PutBlob, ReadBlob, check_upload
from crux.engine import blob_ledger
from crux.engine.blob_files import Upload
from crux.errors import InvalidInput, Unavailable
from crux.namespaces import Namespace, Path
from crux.store import CruxStore
from crux.transports.keys import Key, Keyring
from crux.transports.protocol.messages import encode
from crux.transports.rights import Token
from crux.transports.server import http
from crux.transports.server.functions import Functions, fault

_RANGE = re.compile(r"bytes=(\d{0,18})-(\d{0,18})", re.ASCII)
# A blob is anybody's bytes, so a browser must not take it for a page of this origin.
_HEADERS = {
    "accept-ranges": "bytes",
    "cache-control": "no-store",
    "content-disposition": "attachment",
    "content-security-policy": "default-src 'none'; sandbox",
    "x-content-type-options": "nosniff",
}


class BlobRoutes:
    def __init__(self, functions: Functions, keyring: Keyring) -> None:
        self._functions = functions
        self._files = functions.store.blobs
        self._in_thread = partial(functions.in_thread, kind="blob")
        self._keyring = keyring

    async def put(self, request: Request) -> Response:
        try:
            key = await http.aidentify(request, self._keyring)
            upload = Upload(self._files, await _permitted(self._functions, request, key, PutBlob()))
            check_upload(int(request.headers.get("content-length", 0)))
            try:
                async for piece in _pieces(request):
                    await self._keyring.aconfirm(key)
                    await self._in_thread(partial(upload.write, piece))
                return http.json(encode(await self._in_thread(upload.finish)))
            except Exception:
                await self._in_thread(upload.abandon)
                raise
        except Exception as error:
            return http.refusal(fault(error, "an upload"))

    async def get(self, request: Request) -> Response:
        try:
            key, id = await http.aidentify(request, self._keyring), request.path_params["id"]
            namespace = await _permitted(self._functions, request, key, ReadBlob(id))
            if (stored := await self._in_thread(partial(self._files.find, namespace, id))) is None:
                raise blob_ledger.unknown(id)
            window = _window(request.headers.get("range", ""), stored.size)
            start, end = window or (0, stored.size)
            if window and start >= end:
                refusal = http.refusal(InvalidInput("the range is past the blob's end"), 416)
                refusal.headers["content-range"] = f"bytes */{stored.size}"
                return refusal

            async def piece(at: int) -> bytes:
                await self._keyring.aconfirm(key)
                read = ReadBlob(id, at, min(CHUNK - at % CHUNK, end - at))
                return await self._in_thread(partial(self._files.read, namespace, read))

            first = await piece(start)  # now, while an error can still be the answer
        except Exception as error:
            return http.refusal(fault(error, "a download"))

        async def body() -> AsyncIterator[bytes]:
            if request.method != "HEAD":
                yield first
                for at in range(start + len(first), end, CHUNK):
                    yield await piece(at)  # an error cuts the connection, short of the length

        headers = {**_HEADERS, "etag": f'"{id}"', "content-length": str(end - start)}
        if window:
            headers["content-range"] = f"bytes {start}-{end - 1}/{stored.size}"
        status = 206 if window else 200
        return StreamingResponse(body(), status, headers, "application/octet-stream")


async def _permitted(
    functions: Functions, request: Request, key: Key, asked: requests.Request
) -> Namespace:
    try:
        path = msgspec.json.decode(request.query_params.get("namespace", "[]"), type=Path)
    except ValueError as error:
        raise InvalidInput(f'namespace is a JSON list such as ["user","kim"]: {error}') from None
    namespace = Namespace(path)
    if isinstance(key, Token):
        key.check_direct(CruxStore(functions.store), path, asked)
    await functions.in_thread(partial(functions.check, key, functions.store, path, asked))
    return namespace


async def _pieces(request: Request) -> AsyncIterator[bytes]:
    """The body, gathered so that few pieces have to cross to a thread."""
    stream, held = request.stream(), bytearray()
    try:
        while True:
            async with asyncio.timeout(limits.UPLOAD_IDLE_SECONDS):
                part = await anext(stream, None)
            if part is None:
                break
            held += part
            while len(held) >= CHUNK:
                yield bytes(held[:CHUNK])
                del held[:CHUNK]
    except (ClientDisconnect, TimeoutError):
        raise Unavailable("the upload stopped before its end") from None
    yield bytes(held)


def _window(header: str, size: int) -> tuple[int, int] | None:
    """One range. RFC 9110 lets a server answer any other Range with the whole."""
    match = _RANGE.fullmatch(header)
    first, last = match.groups() if match else ("", "")
    if not first:
        return (max(size - int(last), 0), size) if last else None
    return int(first), min(int(last) + 1, size) if last else size
