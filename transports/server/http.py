"""The named functions over HTTP: `POST /call/<name>` with the arguments as a JSON object."""

from hashlib import sha256

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from crux import limits
from crux.engine.receipts import Once
from crux.errors import CruxError, LimitExceeded, UsageError
from crux.transports.keys import Key, Keyring
from crux.transports.protocol.messages import Fault, encode
from crux.transports.server.functions import Functions, fault

_canonical = msgspec.json.Encoder(order="sorted").encode

STATUS = {
    "invalid_input": 400,
    "no_embedder": 400,
    "wrong_embedder": 400,
    "usage_error": 400,
    "protocol_error": 400,
    "unauthenticated": 401,
    "permission_denied": 403,
    "not_found": 404,
    "conflict": 409,
    "outcome_unknown": 409,
    "limit_exceeded": 413,
    "closed": 503,
    "unavailable": 503,
    "embedder_failed": 503,
    "model_failed": 503,
}


async def call(request: Request, functions: Functions, keyring: Keyring) -> Response:
    name = request.path_params["function"]
    try:
        key = await aidentify(request, keyring)  # first, so that a stranger's body is never read
        args = await _body(request) or b"{}"
        await keyring.aconfirm(key)  # a body may take any time to come
        bound = functions.bind(key, name, args)
        once = None
        if (token := request.headers.get("idempotency-key")) and bound.kind != "query":
            if bound.kind == "action":
                raise UsageError(f"{name} is an action, so an Idempotency-Key cannot make it safe")
            once = Once(
                sha256(_canonical((key.id, name, token, msgspec.json.decode(args)))).hexdigest(), 0
            )
        return json(await bound.run(once))
    except Exception as error:
        return refusal(fault(error, name))


async def aidentify(request: Request, keyring: Keyring) -> Key:
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    return await keyring.aidentify(secret.strip() if scheme.lower() == "bearer" else "")


def json(body: bytes, status: int = 200, **headers: str) -> Response:
    return Response(body, status, {"cache-control": "no-store", **headers}, "application/json")


def refusal(problem: Fault | CruxError, status: int | None = None) -> Response:
    found = Fault.of(problem) if isinstance(problem, CruxError) else problem
    status = status or STATUS.get(found.code, 500)
    challenge = {"www-authenticate": "Bearer"} if status == 401 else {}
    return json(encode({"error": found}), status, **challenge)


async def _body(request: Request) -> bytes:
    body, declared = bytearray(), int(request.headers.get("content-length", 0))
    if declared <= limits.FRAME_BYTES:
        async for chunk in request.stream():
            body += chunk
            if len(body) > limits.FRAME_BYTES:
                break
    if max(declared, len(body)) > limits.FRAME_BYTES:
        raise LimitExceeded(f"the request is larger than {limits.FRAME_BYTES:,} bytes")
    return bytes(body)
