"""Holds JSON against the typed dictionaries of the official SDKs."""

import types
import typing

import typing_extensions


def conforms(value, shape):
    origin, arguments = typing.get_origin(shape), typing.get_args(shape)
    if origin in (typing.Union, types.UnionType):
        return any(conforms(value, option) for option in arguments)
    if origin in (typing.Literal, typing_extensions.Literal):
        return value in arguments
    if origin in (typing.Required, typing_extensions.Required, typing.Annotated):
        return conforms(value, arguments[0])
    if typing_extensions.is_typeddict(shape):
        hints = typing.get_type_hints(shape, include_extras=True)
        required = {key for key, hint in hints.items() if "Required[" in repr(hint).partition("[")[0] + "["}
        fits = isinstance(value, dict) and required <= value.keys() <= hints.keys()
        return fits and all(conforms(item, hints[key]) for key, item in value.items())
    if origin is dict:
        return isinstance(value, dict)
    if origin:
        return isinstance(value, list) and all(conforms(item, arguments[0]) for item in value)
    return isinstance(shape, type) and isinstance(value, shape)
