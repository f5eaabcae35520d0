"""A small disk to fill: a tmpfs in a mount namespace that ends with the test."""

import contextlib
import errno
import subprocess
from collections.abc import Iterator
from pathlib import Path

from .needs import need
from .sandbox import Tether


class Disk:
    def __init__(self, folder: Path) -> None:
        self._ballast = folder / "ballast"

    def fill(self, at_most: int = 64 << 20) -> None:
        with self._ballast.open("ab", buffering=0) as ballast:
            try:
                for _ in range(at_most // 4096):
                    ballast.write(bytes(4096))
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise

    def free(self) -> None:
        self._ballast.unlink()


@contextlib.contextmanager
def small_disk(tether: Tether, size: str) -> Iterator[Disk]:
    """Moves the home to such a disk, and all commands into its namespace. Closes `tether`."""
    folder = tether.scratch / "disk"
    folder.mkdir()
    script = f'mount -t tmpfs -o size={size},mode=700 tmpfs "$0" && echo mounted && exec cat'
    command = ["unshare", "--mount", "sh", "-c", script, str(folder)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        need(holder.stdout and holder.stdout.readline(), "root, to mount a tmpfs")
        root = f"/proc/{holder.pid}/root"
        tether.env["TETHER_HOME"] = str(folder / "home")
        tether.prefix += ["nsenter", "--target", holder.pid, "--mount", "env", "-C", tether.folder]
        try:
            yield Disk(Path(f"{root}{folder}"))
        finally:
            tether.close()
