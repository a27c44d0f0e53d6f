"""What a typed view does around a request: check values going in, and build those coming out."""

from typing import Any

from msgspec.structs import replace

from crux.documents import Doc, Page
from crux.errors import InvalidInput, shown
from crux.namespaces import Namespace
from crux.requests import Call, Request
from crux.schemas import Schema
from crux.session import Session
from crux.twins import threaded
from crux.writes import Batch, Patch, Set, Touch


def run(session: Session, namespace: Namespace, schema: Schema, request: Request) -> Any:
    def attempt(session: Session) -> Any:
        return _loaded(schema, request, session.run(namespace, _checked(schema, request)))

    return session.transact(attempt, writable=True) if _builds_on_old(request) else attempt(session)


async def arun(session: Session, namespace: Namespace, schema: Schema, request: Request) -> Any:
    if _builds_on_old(request):
        return await threaded(run)(session, namespace, schema, request)
    return _loaded(schema, request, await session.arun(namespace, _checked(schema, request)))


def _builds_on_old(request: Request) -> bool:
    """Only the stored document can show such a write to be valid, so it needs a transaction."""
    writes = request.writes if isinstance(request, Batch) else [request]
    return any(isinstance(write, Patch | Touch) for write in writes)


def _checked(schema: Schema, request: Request) -> Request:
    if isinstance(request, Batch):
        return Batch([_checked(schema, write) for write in request.writes])  # type: ignore[misc]
    if not isinstance(request, Set):
        return request
    # The schema's own form is stored, with its defaults and coercions, so that filters see those.
    # Fields that it does not know stay.
    value = request.value | schema.dump(_load(schema, request.key, request.value))
    return Set(request.key, value, request.ttl, request.if_version, request.if_absent)


def _loaded(schema: Schema, request: Request, result: Any) -> Any:
    if isinstance(request, Call):
        return result
    if isinstance(result, Doc):
        return replace(result, value=_load(schema, result.key, result.value))
    if isinstance(result, Page):
        return Page(_loaded(schema, request, result.docs), result.cursor)
    if isinstance(result, list):
        return [_loaded(schema, request, item) for item in result]
    return result


def _load(schema: Schema, key: str, value: Any) -> Any:
    try:
        return schema.load(value)
    except InvalidInput as error:
        raise InvalidInput(f"the value of {shown(key)} is {error}") from None
