"""The console over HTTP: its page and files, and signing in."""

from collections.abc import Callable
from functools import cache
from hashlib import sha256
from pathlib import Path

import msgspec
from msgspec import Struct
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from crux import limits
from crux.errors import CruxError, InvalidInput, LimitExceeded, NotFound, Unauthenticated
from crux.transports.devtools.sessions import Sessions
from crux.transports.protocol.messages import encode
from crux.transports.server import http
from crux.transports.server.blobs import BlobRoutes
from crux.transports.server.functions import Functions

_WEB = Path(__file__).parent.parent / "web"
_BODY_BYTES = 1024
# Not from `mimetypes`, which takes them from a registry on Windows.
_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_HEADERS = {
    # With Trusted Types and no policy, the browser refuses to parse any string as markup.
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
    "cache-control": "no-cache",
}


class _Claim(Struct, forbid_unknown_fields=True):
    ticket: str = ""
    proof: str = ""


def routes(functions: Functions, sessions: Sessions) -> list[Route]:
    def renew(request: Request, claim: _Claim) -> Response:
        cookie, proof, refused = request.cookies.get(_cookie(claim.proof), ""), claim.proof, None
        if claim.ticket:
            try:
                opened = sessions.open(claim.ticket)
                sessions.close(cookie, proof)
                cookie, proof = opened
            except Unauthenticated as error:  # which matters only if there is no session either
                refused = error
        try:
            response = http.json(encode({"token": sessions.renew(cookie, proof), "proof": proof}))
        except Unauthenticated as error:
            raise refused or error from None
        if proof != claim.proof:
            _forget(response, claim.proof)
            response.set_cookie(
                *(_cookie(proof), cookie, limits.SESSION_SECONDS),
                path=None,  # so the browser takes the console's, which a proxy may have moved
                secure=request.headers.get("origin", "").startswith("https:"),
                httponly=True,
                samesite="strict",
            )
        return response

    def sign_out(request: Request, claim: _Claim) -> Response:
        sessions.close(request.cookies.get(_cookie(claim.proof), ""), claim.proof)
        response = http.json(b"null")
        _forget(response, claim.proof)
        return response

    def posted(path: str, answer: Callable[[Request, _Claim], Response]) -> Route:
        async def endpoint(request: Request) -> Response:
            try:
                claim = await _claim(request)
                return await functions.in_thread(lambda: answer(request, claim))
            except CruxError as error:
                return http.refusal(error)

        return Route(path, endpoint, methods=["POST"])

    return [
        Route("/console", _redirect),
        Route("/console/", _page),
        Route("/console/files/{name:path}", _file),
        Route("/console/blobs/{id}", BlobRoutes(functions, sessions).get),
        posted("/console/session", renew),
        posted("/console/sign-out", sign_out),
    ]


async def _redirect(_: Request) -> Response:
    return RedirectResponse("console/")


async def _page(_: Request) -> Response:
    return Response((_WEB / "console/index.html").read_bytes(), 200, _HEADERS, "text/html")


async def _file(request: Request) -> Response:
    if (path := _files().get(request.path_params["name"])) is None:
        return http.refusal(NotFound("the console has no such file"))
    return Response(path.read_bytes(), 200, _HEADERS, _TYPES[path.suffix])


@cache
def _files() -> dict[str, Path]:
    found = (path for folder in ("console", "src") for path in (_WEB / folder).rglob("*"))
    return {path.relative_to(_WEB).as_posix(): path for path in found if path.suffix in _TYPES}


async def _claim(request: Request) -> _Claim:
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > _BODY_BYTES:
            raise LimitExceeded(f"signing in takes at most {_BODY_BYTES:,} bytes")
    try:
        return msgspec.json.decode(body, type=_Claim)
    except ValueError as error:
        raise InvalidInput(f"bad request to sign in: {error}") from None


def _cookie(proof: str) -> str:
    """A name for each session, since the consoles on all of a host's ports share their cookies."""
    return f"crux-{sha256(proof.encode()).hexdigest()[:8]}"


def _forget(response: Response, proof: str) -> None:
    response.set_cookie(_cookie(proof), max_age=0, path=None)
