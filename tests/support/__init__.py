"""What the end-to-end tests build on. docs/contributing.md shows how to write one."""

from .needs import BUILD, PROGRAMS, ROOT, need, need_root, need_tool
from .scripts import announce, gate, py, sh
from .waiting import PATIENCE, wait_for

__all__ = [
    "BUILD",
    "PATIENCE",
    "PROGRAMS",
    "ROOT",
    "announce",
    "gate",
    "need",
    "need_root",
    "need_tool",
    "py",
    "sh",
    "wait_for",
]
