"""What a piece of work gave, as the JSON that is kept of it."""

from typing import Any

from crux.blocks import checks
from crux.schemas import Schema, is_model


def stored(result: Any, schema: Schema | None, of: str) -> Any:
    """As in a typed view: in the schema's own form, and fields that it does not know stay."""
    given = {"result": result}
    if schema and not is_model(result):
        given = schema.soften(given)
    plain = checks.metadata(given, of)["result"]
    if schema is None:
        return plain
    own = schema.dump(schema.load(plain))
    if isinstance(plain, dict) and isinstance(own, dict) and schema.stored_names:
        own = {name: item for name, item in plain.items() if name not in schema.stored_names} | own
    return checks.metadata({"result": own}, of)["result"]
