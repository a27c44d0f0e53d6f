"""What a typed view does around a request: check values going in, and build those coming out."""

from typing import Any

from msgspec.structs import replace

from crux.documents import Doc, JsonDoc, Page
from crux.errors import InvalidInput, shown
from crux.namespaces import Namespace
from crux.requests import Call, Request
from crux.schemas import Schema
from crux.search.hits import Found
from crux.session import Session
from crux.twins import threaded
from crux.values import decode_object
from crux.writes import Batch, Patch, Set, Touch


def run(session: Session, namespace: Namespace, schema: Schema, request: Request) -> Any:
    if not _builds_on_old(request):
        return _loaded(schema, request, session.run(namespace, _checked(schema, request)))

    def attempt(tx: Session) -> Any:
        results = []
        for write in request.writes if isinstance(request, Batch) else [request]:
            result = tx.run(namespace, write := _checked(schema, write))
            if isinstance(write, Patch) and (coerced := _coercions(schema, write, result)):
                result = tx.run(namespace, Patch(write.key, coerced))
            results.append(_loaded(schema, write, result))
        return results if isinstance(request, Batch) else results[0]

    return session.transact(attempt, writable=True)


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
        writes: list[Any] = [_checked(schema, write) for write in request.writes]
        return Batch(writes, request.results)
    if isinstance(request, Patch):
        unset = tuple(schema.stored_names.get(name, name) for name in request.unset)
        value = _renamed(schema, request.value)
        return Patch(
            request.key,
            value,
            unset,
            request.ttl,
            request.if_version,
            text=request.text,
            vector=request.vector,
            blobs=request.blobs,
        )
    if isinstance(request, Set):
        # The schema's own form is stored, with its defaults and coercions, so that filters see
        # those. Fields that it does not know stay.
        value = _renamed(schema, decode_object(request.value))
        value |= schema.dump(_load(schema, request.key, value))
        return Set(
            request.key,
            value,
            request.ttl,
            request.if_version,
            request.if_absent,
            text=request.text,
            vector=request.vector,
            blobs=request.blobs,
        )
    return request


def _renamed(schema: Schema, value: dict[str, Any]) -> dict[str, Any]:
    return {schema.stored_names.get(name, name): item for name, item in value.items()}


def _coercions(schema: Schema, patch: Patch, patched: JsonDoc) -> dict[str, Any]:
    """The patched fields that the schema would have stored differently."""
    own = schema.dump(_load(schema, patch.key, patched.value))
    return {n: own[n] for n, item in patch.value.items() if n in own and repr(own[n]) != repr(item)}


def _loaded(schema: Schema, request: Request, result: Any) -> Any:
    if isinstance(request, Call):
        return result
    if isinstance(result, Doc):
        return replace(result, value=_load(schema, result.key, result.value))
    if isinstance(result, Page):
        return Page(_loaded(schema, request, result.docs), result.cursor)
    if isinstance(result, Found):
        return Found(_loaded(schema, request, result.docs), result.unembedded)
    if isinstance(result, list):
        return [_loaded(schema, request, item) for item in result]
    return result


def _load(schema: Schema, key: str, value: Any) -> Any:
    try:
        return schema.load(value)
    except InvalidInput as error:
        raise InvalidInput(f"the value of {shown(key)} is {error}") from None
