"""Turns the dataclasses of spec.py into the fields of their messages."""

import os
from collections.abc import Callable, Mapping
from typing import Any

from ._rpc.wire import invalid
from .spec import (
    Cleanup,
    GroupSpec,
    OnStall,
    StopScope,
    Surroundings,
    TaskSpec,
    Word,
    working_folder,
)
from .status import SourceFile

Fields = dict[str, Any]


def _fields(value: object, expected: type) -> Fields:
    if not isinstance(value, expected):
        raise invalid(f"{value!r} is not a tether.{expected.__name__}")
    return dict(vars(value))


def _is(value: str, chosen: OnStall | StopScope, what: str) -> bool:
    if value not in list(type(chosen)):
        raise invalid(f"{what}: {value!r} is none of {', '.join(type(chosen))}")
    return value == chosen


def _variables(variables: Mapping[str, Word]) -> list[bytes]:
    entries = []
    for name, value in variables.items():
        if not name or "=" in name:
            raise invalid(f'{name!r} cannot name a variable: it is empty or holds "="')
        if not isinstance(value, str | bytes | os.PathLike):
            raise invalid(f"the variable {name} needs text, not {value!r}")
        entries.append(os.fsencode(name) + b"=" + os.fsencode(value))
    return entries


def _absolute(path: Word) -> str:
    text = os.fsdecode(path)
    if "\0" in text:
        raise invalid(f"the path {text!r} holds a NUL")
    return text if text.startswith("/") else os.path.join(working_folder(), text)


def _with_real_parent(path: Word) -> str:
    """The daemon follows no link. One in the last place stays: it is the thing to remove."""
    whole = _absolute(path).rstrip("/") or "/"
    parent, name = os.path.split(whole)
    if name in (".", ".."):
        return os.path.realpath(whole)
    return os.path.join(os.path.realpath(parent), name)


def surroundings(value: Surroundings) -> Fields:
    return _fields(value, Surroundings) | {
        "environment": _variables(value.environment),
        "limits": [vars(limit) for limit in value.limits],
    }


def cleanup(value: Cleanup) -> Fields:
    if bool(value.path) + bool(value.shm) + bool(value.command) != 1:
        raise invalid(
            "a clean-up needs exactly one of a path, a name of shared memory and a command, "
            "which may not be empty"
        )
    return {
        "name": value.name,
        "path": _with_real_parent(value.path) if value.path else None,
        "shm": value.shm or None,
        "command": {"command": value.command, "timeout": value.timeout} if value.command else None,
    }


def task(value: TaskSpec) -> Fields:
    fields = _fields(value, TaskSpec)
    fields["stop_main_only"] = _is(fields.pop("stop_scope"), StopScope.MAIN, "stop_scope")
    fields["stop_all_at_once"] = value.stop_scope == StopScope.ALL
    return fields | {
        "env": _variables(value.env),
        "terminal": value.terminal and vars(value.terminal),
        "surroundings": value.surroundings and surroundings(value.surroundings),
        "ready": value.ready and vars(value.ready) | {"port": str(value.ready.port)},
        "live": value.live and vars(value.live) | {"port": str(value.live.port)},
    }


def uses_inherited_folder(value: TaskSpec) -> bool:
    return not (isinstance(value.cwd, str | bytes | os.PathLike) and os.path.isabs(value.cwd))


def group(value: GroupSpec, inherited: Callable[[bool], Surroundings]) -> Fields:
    fields = _fields(value, GroupSpec)
    fields["warn_on_stall"] = _is(fields.pop("on_stall"), OnStall.WARN, "on_stall")
    if not isinstance(value.after, str | int):  # Those are refused, as for any other list.
        fields["after"] = [str(name) for name in value.after]
    tasks = [task(each) for each in value.tasks]
    cleanups = [cleanup(each) for each in value.cleanups]
    needs_folder = any(each["command"] for each in cleanups) or any(
        not each.surroundings and uses_inherited_folder(each) for each in value.tasks
    )
    return fields | {
        "tasks": tasks,
        "surroundings": surroundings(value.surroundings or inherited(needs_folder)),
        "log_dir": _absolute(value.log_dir) if value.log_dir else None,
        "rendezvous": value.rendezvous and vars(value.rendezvous),
        "cleanups": cleanups,
        "files": [_fields(each, SourceFile) for each in value.files],
    }
