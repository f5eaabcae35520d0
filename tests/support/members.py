"""Processes that use the C++ library, each as a script says. See client/scripted_member.cc."""

from typing import Any

from .commands import Command
from .needs import BUILD
from .sandbox import Tether
from .waiting import wait_for

SCRIPTED = BUILD / "tests/client/scripted_member"


def member(script: str) -> list[str]:
    return [str(SCRIPTED), script]


def start(tether: Tether, script: str, **options: Any) -> Command:
    """Runs the script outside any task."""
    return tether.spawn(*member(script), **options)


def lines(command: Command, code: int | None = 0) -> list[str]:
    """What it has said by its end."""
    return command.finish(code).out.splitlines()


def said(tether: Tether, target: int | str) -> list[str]:
    return tether("logs", target, "--stdout").out.splitlines()


def resources(tether: Tether, group: int | str) -> dict[str, Any]:
    return {resource["name"]: resource for resource in tether.status(group)["resources"]}


def locks(tether: Tether) -> list[tuple[str, str]]:
    return [(lock["name"], lock["state"]) for lock in tether("locks", "--json").json]


def await_locks(tether: Tether, *expected: tuple[str, str]) -> None:
    wait_for(lambda: locks(tether) == list(expected), f"the locks to be {expected}")
