"""Runs a command on a terminal, and draws what it showed for the README: `./dev screenshot`."""

import argparse
import contextlib
import os
import shlex
import subprocess
import tempfile
import termios
from pathlib import Path

from rich.console import Console
from rich.text import Text

ROOT = Path(__file__).resolve().parent.parent
PICTURE = ROOT / "docs/hang.svg"
COMMAND = "tether run -n 3 --stall auto --stall-floor 5s -- python3 ranks.py --fault hang"
EXPECTED = "failed: rank.1: has not moved"
COLUMNS = 88

# Rich's own template loads a font from the network, and gives the picture no size.
TEMPLATE = """\
<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}"
 width="{width}" height="{height}">
<style>
.{unique_id}-matrix {{ font-family: monospace; font-size: {char_height}px; white-space: pre; }}
{styles}
</style>
<defs>{lines}</defs>
{chrome}
<g transform="translate({terminal_x}, {terminal_y})">{backgrounds}
<g class="{unique_id}-matrix">{matrix}</g>
</g>
</svg>
"""


def run_on_terminal(env: dict[str, str]) -> str:
    master, slave = os.openpty()
    termios.tcsetwinsize(master, (24, COLUMNS))
    screen = b""
    with subprocess.Popen(
        shlex.split(COMMAND),
        cwd=ROOT / "config/examples",
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=slave,
        stderr=slave,
    ):
        os.close(slave)
        with contextlib.suppress(OSError):  # EIO, once the command has closed the terminal.
            while data := os.read(master, 4096):
                screen += data
    os.close(master)
    return screen.decode().replace("\r\n", "\n")


def draw(screen: str) -> str:
    console = Console(record=True, width=COLUMNS, force_terminal=True)
    console.print(Text(f"$ {COMMAND}", style="bold"))
    console.print(Text.from_ansi(screen.rstrip()))
    svg: str = console.export_svg(title="", code_format=TEMPLATE, unique_id="screen")
    return svg


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev screenshot", description=__doc__)
    parser.add_argument("path", help="the PATH for the command, with tether, python3 and py-spy")
    path = parser.parse_args().path

    with tempfile.TemporaryDirectory(prefix="tether-screenshot.") as home:
        env = {"PATH": path, "HOME": home, "TETHER_HOME": home, "TERM": "xterm", "LANG": "C.UTF-8"}
        try:
            screen = run_on_terminal(env)
        finally:
            subprocess.run(["tether", "daemon", "stop"], env=env, check=True)
    if EXPECTED not in screen:
        raise SystemExit(f"screenshot: tether did not name the rank that hangs:\n{screen}")
    PICTURE.write_text(draw(screen))


if __name__ == "__main__":
    main()
