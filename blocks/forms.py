"""A user's pydantic schema, as working state and blackboards apply it."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from functools import cached_property, lru_cache
from typing import Annotated, Any, Generic, TypeVar, get_origin

import msgspec

from crux import InvalidInput, NotFound, UsageError
from crux.blocks import checks
from crux.blocks.context import Item
from crux.errors import shown
from crux.schemas import schema_for
from crux.values import decode_object, encode_object

S = TypeVar("S")

Fields = dict[str, Any]  # as they are stored


class Form(Generic[S]):
    """No schema: any JSON object will do."""

    fields_stand_alone = True  # whether a field can be checked without reading the others
    partial: Any = dict[str, Any]  # the type of a patch, for a tool

    def name_of(self, field: str) -> str:
        """What a field is stored under."""
        return checks.text(field, "a field's name")

    def changes(self, fields: Mapping[str, Any] | None, named: Fields) -> Fields:
        """A patch, given as a mapping or by keyword."""
        if fields is not None and not isinstance(fields, Mapping):
            raise InvalidInput(f"a patch is a dict, or field=value arguments, not {shown(fields)}")
        plain = self._json({**(fields or {}), **named})
        return {self.name_of(name): value for name, value in plain.items()}

    def whole(self, value: Any) -> Fields:
        """A complete value, checked."""
        return self.changes(decode_object(encode_object(value)), {})

    def updated(self, stored: Fields, function: Callable[[S], Any]) -> Fields:
        """What a user's function makes of the stored fields, by its result or in place."""
        checks.function(function, "the function of an update")
        result = function(value := self.load(deepcopy(stored)))
        if inspect.iscoroutine(result):
            result.close()
            raise UsageError("the function may run again, so it cannot be async")
        other = result is not None and result is not value
        if other and value != self.load(stored) and self.whole(result) != self.whole(value):
            raise UsageError(  # as with `lambda old: old.pop("a")`
                "the function both changed its argument and returned something else; "
                "return the whole new value, or None"
            )
        return self._replacing(stored, value if result is None else result)

    def checked(self, fields: Fields) -> Fields:
        """With defaults filled in, and values as the schema makes them."""
        return fields

    def load(self, fields: Fields) -> S:
        return fields  # type: ignore[return-value]

    def member(self, fields: Fields, name: str) -> Any:
        """One field of the loaded value."""
        return fields.get(name)

    def defaults(self) -> Fields:
        return {}

    def shown(self, fields: Fields) -> Fields:
        """What a model is shown: with the defaults, if they make it whole."""
        return fields

    def takes_any_length(self, name: str) -> bool:
        """Whether a list's new items can be checked without the old ones."""
        return True

    def _replacing(self, stored: Fields, value: Any) -> Fields:
        return self.whole(value)

    def _json(self, fields: Fields) -> Fields:
        return checks.metadata(fields, "value")


class _ModelForm(Form[S]):
    def __init__(self, model: Any) -> None:
        self._model = model
        self._schema = schema_for(model)
        self._fields = {self._schema.stored_names[n]: f for n, f in model.model_fields.items()}
        self._attributes = dict(zip(self._fields, model.model_fields, strict=True))
        self._required = [name for name, field in self._fields.items() if field.is_required()]
        self._open = model.model_config.get("extra") == "allow"
        if excluded := [name for name, field in self._fields.items() if field.exclude]:
            raise InvalidInput(f"{model.__name__}.{excluded[0]} is excluded, so it would be lost")
        rules = model.__pydantic_decorators__
        self.fields_stand_alone = not (
            self._required
            or rules.model_validators
            or rules.field_validators
            or model.__pydantic_post_init__
            or any(hasattr(rule, "func") for f in self._fields.values() for rule in f.metadata)
            # A default such as a new id must be stored with the first write, to stay the same.
            or any(f.default_factory not in (None, list, dict, set) for f in self._fields.values())
        )

    @cached_property
    def partial(self) -> Any:
        import pydantic
        from typing_extensions import TypedDict

        hints = {
            name: Annotated[f.annotation, *f.metadata, pydantic.Field(description=f.description)]
            for name, f in self._fields.items()
        }
        return TypedDict(self._schema.name, hints, total=False)  # type: ignore[operator]

    def name_of(self, field: str) -> str:
        if (name := self._schema.stored_names.get(field, field)) in self._fields or self._open:
            return name
        raise InvalidInput(
            f"{self._schema.name} has no field {shown(field)}; it has {', '.join(self._fields)}"
        )

    def whole(self, value: Any) -> Fields:
        if isinstance(value, self._model):  # checked all the same: assignment checks nothing
            value = self._dump(value)
        if not isinstance(value, Mapping):
            raise InvalidInput(f"expected a {self._schema.name} or a dict, not {shown(value)}")
        return self.checked(self.changes(value, {}))

    def checked(self, fields: Fields) -> Fields:
        made = self._dump(self._schema.load(fields))
        if made != fields:
            try:
                self._schema.load(made)
            except InvalidInput:  # its serializers write what it cannot read; it read these
                return fields
        return made

    def load(self, fields: Fields) -> S:
        if self._required and not fields:
            raise NotFound(
                f"nothing is stored yet, and {self._schema.name} has no default for "
                f"{', '.join(self._required)}; write those first"
            )
        return self._schema.load(fields)  # type: ignore[no-any-return]

    def member(self, fields: Fields, name: str) -> Any:
        return getattr(self.load(fields), self._attributes.get(name, name), None)

    def defaults(self) -> Fields:
        return self._schema.dump(self._model.model_construct())  # type: ignore[no-any-return]

    def shown(self, fields: Fields) -> Fields:
        return {} if self._required and not fields else self.defaults() | self.checked(fields)

    def takes_any_length(self, name: str) -> bool:
        field = self._fields.get(name)
        plain = field and not field.metadata and list in (t := field.annotation, get_origin(t))
        return self.fields_stand_alone and bool(plain)

    def _replacing(self, stored: Fields, value: Any) -> Fields:
        if isinstance(value, Mapping):  # it would be a surprise if the fields it leaves out went
            return stored | self.checked(stored | self.changes(value, {}))
        # Fields that another version of the schema wrote are not this one's to drop.
        foreign = {k: v for k, v in stored.items() if not self._open and k not in self._fields}
        return foreign | self.whole(value)

    def _dump(self, instance: Any) -> Fields:
        """Without untouched defaults, which need not pass the schema: `note: str = None`."""
        fields, defaults, given = (
            self._schema.dump(instance),
            self.defaults(),
            instance.model_fields_set,
        )
        return {
            name: value
            for name, value in fields.items()
            if self._attributes.get(name, name) in given or defaults.get(name, ...) != value
        }

    def _json(self, fields: Fields) -> Fields:
        return self._schema.soften(fields)  # type: ignore[no-any-return]


def form_of(schema: type[S] | None) -> Form[S]:
    if schema is None:
        return Form()
    if not (isinstance(schema, type) and hasattr(schema, "model_fields")):
        raise InvalidInput(f"schema must be a pydantic model class, not {shown(schema)}")
    return _model_form(schema)


_model_form: Callable[[Any], Form[Any]] = lru_cache(maxsize=1024)(_ModelForm)


def as_items(fields: Iterable[tuple[str, Any]]) -> list[Item]:
    """One for each field, so that a context which is short of room drops whole fields."""
    return [Item(f"{name}: {msgspec.json.encode(value).decode()}", name) for name, value in fields]
