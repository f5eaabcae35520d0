"""Where the things under test are, and what happens to a test that lacks something."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TETHER_TEST_BUILD") or ROOT / "build")
PROGRAMS = BUILD / "bin"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
TOOLS = Path(os.environ.get("TETHER_TEST_TOOLS") or CACHE / "tether/test/bin")


def need(available: object, what: str) -> None:
    """Skips the test unless `available`; in CI, fails it."""
    if not available:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up(f"needs {what}")


def need_root() -> None:
    need(os.geteuid() == 0, "root")


def need_tool(name: str) -> Path:
    """A program that ./dev installs from conda-forge. Its `python` has PyTorch."""
    need(
        (TOOLS / name).exists(), f"{name} from conda-forge; ./dev test installs it with micromamba"
    )
    return TOOLS / name


def is_sanitized() -> bool:
    return "TETHER_SANITIZE:BOOL=ON" in (BUILD / "CMakeCache.txt").read_text()
