"""Compares today's JSON with that of the first release."""


def holds_all_of(now, released):
    """Return True if `now` has every field and value of `released`. It may have further fields."""
    if isinstance(released, dict):
        return isinstance(now, dict) and all(key in now and holds_all_of(now[key], released[key]) for key in released)
    if isinstance(released, list):
        return isinstance(now, list) and len(now) == len(released) and all(map(holds_all_of, now, released))
    return now == released


def field_types(value, path=""):
    """Return the path and the type of every value in some JSON."""
    if isinstance(value, dict):
        return {found for key, inner in value.items() for found in field_types(inner, f"{path}.{key}")}
    if isinstance(value, list):
        return {(path, "list")} | {found for inner in value for found in field_types(inner, f"{path}[]")}
    return {(path, type(value).__name__)}
