"""The names under which a record's fields are saved, independent of their names in the source."""

from collections.abc import Callable
from typing import Any

_STORED_NAMES: dict[type, dict[str, str]] = {}


def declare_stored_names[Record: type](*same: str, **renamed: str) -> Callable[[Record], Record]:
    """Return a class decorator that lists the fields to save. Other fields are settings.

    Args:
        same: The fields that files store under their own names.
        renamed: The stored name of each other field. Renaming a field moves it here.
    """

    def register_record(record: Record) -> Record:
        names = {name: name for name in same} | renamed
        fields = getattr(record, "_fields", None) or getattr(record, "__dataclass_fields__", ())
        if missing := names.keys() - set(fields):
            raise TypeError(f"{record.__name__} has no fields {sorted(missing)} to store")
        _STORED_NAMES[record] = names
        return record

    return register_record


def get_stored_names(record: type) -> dict[str, str] | None:
    """Return the stored name of each saved field, or None if `record` declares none."""
    return _STORED_NAMES.get(record)


def get_stored_fields(record: object) -> dict[str, Any]:
    """Return the values of the saved fields of `record`, by stored name."""
    return {stored: getattr(record, field) for field, stored in _STORED_NAMES[type(record)].items()}
