"""The protocol's messages, and how Python values go into them and come out.

The messages live in a pool of their own, so a program may also load its own stubs of tether.v1.
"""

import dataclasses
import enum
import functools
import importlib.resources
import os
import types
import typing
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from ..errors import Error, ErrorCode
from ..spec import Duration

T = TypeVar("T")
Message = Any

LONGEST_DURATION = 100 * 365 * 86400.0
_EPOCH = datetime.fromtimestamp(0, UTC)
_DURATION = "google.protobuf.Duration"
_TIMESTAMP = "google.protobuf.Timestamp"


def _load_classes() -> dict[str, Any]:
    descriptors = importlib.resources.files(__package__).joinpath("service.binpb").read_bytes()
    pool = descriptor_pool.DescriptorPool()
    # Protobuf 4.22 replaced the one by the other.
    make = getattr(message_factory, "GetMessageClass", None)
    make = make or message_factory.MessageFactory(pool).GetPrototype
    classes = {}
    for file in descriptor_pb2.FileDescriptorSet.FromString(descriptors).file:
        pool.AddSerializedFile(file.SerializeToString())
        for name, descriptor in pool.FindFileByName(file.name).message_types_by_name.items():
            classes[name] = make(descriptor)
    return classes


CLASSES = _load_classes()


def invalid(message: str) -> Error:
    return Error(ErrorCode.INVALID_ARGUMENT, message)


def seconds(duration: Duration, what: str) -> float:
    value = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if not isinstance(value, int | float) or not value >= 0:
        raise invalid(f"{what}: {duration!r} is no duration; give seconds from 0, or a timedelta")
    return min(value, LONGEST_DURATION)


def request(method: str, /, **fields: Any) -> Message:
    message = CLASSES[f"{method}Request"]()
    fill(message, fields)
    return message


def fill(message: Message, fields: Mapping[str, Any], where: str = "") -> None:
    """Sets the fields that are not None. A mapping stands for a message."""
    message.SetInParent()
    for name, value in fields.items():
        if value is None:
            continue
        try:
            _set(message, message.DESCRIPTOR.fields_by_name[name], value, where + name)
        except (TypeError, ValueError, OverflowError) as error:
            raise invalid(f"{where}{name}: {error}") from None


def _set(message: Message, field: Any, value: Any, where: str) -> None:
    target = getattr(message, field.name)
    if hasattr(target, "append"):
        if isinstance(value, str | bytes) or not isinstance(value, Iterable):
            raise TypeError(f"needs a list, not {value!r}")
        for index, item in enumerate(value):
            if field.message_type:
                fill(target.add(), item, f"{where}[{index}].")
            else:
                target.append(_scalar(field, item))
    elif not field.message_type:
        setattr(message, field.name, _scalar(field, value))
    elif field.message_type.full_name == _DURATION:
        target.seconds, target.nanos = divmod(round(seconds(value, where) * 1e9), 10**9)
    elif field.message_type.full_name == _TIMESTAMP:
        if not isinstance(value, datetime):
            raise TypeError(f"needs a datetime, not {value!r}")
        target.seconds = int(value.replace(microsecond=0).timestamp())
        target.nanos = value.microsecond * 1000
    else:
        fill(target, value, f"{where}.")


def _scalar(field: Any, value: Any) -> Any:
    if field.type == field.TYPE_BYTES:
        return os.fsencode(value)
    if not field.enum_type:
        return value
    words = _enum_words(field.enum_type)
    for number, word in words.items():
        if word == value:
            return number
    raise ValueError(f"{value!r} is none of {', '.join(words.values())}")


def _enum_words(descriptor: Any) -> dict[int, str]:
    prefix = descriptor.values_by_number[0].name.removesuffix("UNSPECIFIED")
    return {v.number: v.name.removeprefix(prefix).lower() for v in descriptor.values if v.number}


@functools.cache
def _shape(cls: type) -> list[tuple[str, Any, bool, bool]]:
    """For each field of a dataclass: its name, its type, and whether it is optional or repeated."""
    shape = []
    for field in dataclasses.fields(cls):
        origin = typing.get_origin(field.type)
        kind = typing.get_args(field.type)[0] if origin else field.type
        shape.append((field.name, kind, origin is types.UnionType, origin is tuple))
    return shape


def read(cls: type[T], message: Message, **given: Any) -> T:
    """Makes a dataclass of status.py from `given` and the message's fields of the same names."""
    dataclass: type = cls
    for name, kind, optional, repeated in _shape(dataclass):
        if name in given:
            continue
        value, field = getattr(message, name), message.DESCRIPTOR.fields_by_name[name]
        if name == "ports":
            given[name] = {entry.name: entry.port for entry in value}
        elif repeated:
            given[name] = tuple(_value(kind, field, item) for item in value)
        elif optional and not (message.HasField(name) if field.has_presence else value):
            given[name] = None
        else:
            given[name] = _value(kind, field, value)
    return cls(**given)


def read_seconds(duration: Message) -> float:
    return float(duration.seconds + duration.nanos / 1e9)


def _value(kind: Any, field: Any, value: Any) -> Any:
    if kind is datetime:
        return _EPOCH + timedelta(seconds=value.seconds, microseconds=value.nanos // 1000)
    if field.message_type:
        return read_seconds(value) if kind is float else read(kind, value)
    if issubclass(kind, enum.Enum):
        word = _enum_words(field.enum_type).get(value, "")
        return kind.__members__.get(word.upper(), kind["UNKNOWN"])
    return os.fsdecode(value) if kind is str else value
