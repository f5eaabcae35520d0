"""For tests of group files, queues and batches."""

import json
import socket
import textwrap
from collections.abc import Callable, Mapping
from typing import Any

from .sandbox import Tether
from .waiting import wait_for


def _toml(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key} = {_toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value)


def write(tether: Tether, name: str, text: str) -> str:
    """Puts a file into the folder where commands run, and returns its name."""
    path = tether.folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text))
    return name


def group_file(tether: Tether, tasks: Mapping[str, Mapping[str, Any]], **top: Any) -> list[str]:
    """Writes group.toml, and returns the options that name it."""
    lines = [f"{key} = {_toml(value)}" for key, value in top.items()]
    for name, keys in tasks.items():
        lines += [f"[tasks.{name}]", *(f"{key} = {_toml(value)}" for key, value in keys.items())]
    return ["-f", write(tether, "group.toml", "\n".join(lines))]


def service(command: str | list[str], **keys: Any) -> dict[str, Any]:
    return {"kind": "service", "command": command, **keys}


def lines(tether: Tether, name: str = "trace") -> list[str]:
    """What tasks have appended to that file so far."""
    path = tether.folder / name
    return path.read_text().splitlines() if path.exists() else []


def await_lines(tether: Tether, count: int, name: str = "trace") -> list[str]:
    wait_for(lambda: len(lines(tether, name)) >= count, f"{count} lines in {name}")
    return lines(tether, name)


def task(tether: Tether, group: int, name: str) -> Any:
    return next(found for found in tether.status(group)["tasks"] if found["name"] == name)


def await_task(tether: Tether, group: int, name: str, **wanted: Any) -> Any:
    """The task's status, once it has these values."""

    def matching() -> Any:
        found = task(tether, group, name)
        return found if wanted.items() <= found.items() else None

    return wait_for(matching, f"{name} to have {wanted}")


def is_listening(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def crasher(tether: Tether, crashes: bool) -> Callable[[], None]:
    """What kills the daemon and waits for the next, or else does nothing."""

    def crash() -> None:
        if crashes:
            tether.daemon().kill()
            tether("daemon", "start")

    return crash
