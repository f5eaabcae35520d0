"""Runs clang-tidy, but not again on a file that has passed with the same inputs."""

import functools
import hashlib
import json
import os
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tether" / "tidy"


@dataclass(frozen=True)
class Unit:
    """A source file, and how it is compiled."""

    source: Path
    folder: Path
    compiler: str
    flags: list[str]

    def inputs(self) -> list[Path]:
        """The source and every header that it reads; only the source if it does not compile."""
        command = [self.compiler, *self.flags, "-M", str(self.source)]
        result = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        if result.returncode != 0:
            return [self.source]
        names = shlex.split(result.stdout.replace("\\\n", " "))[1:]
        return [Path(os.path.normpath(self.folder / name)) for name in names]


def built_units(build: Path) -> list[Unit]:
    """Most of these are files that CMake has made, each of which includes several of ours."""
    units = []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        if not entry["file"].endswith(".pb.cc"):
            compiler, *words = shlex.split(entry["command"])
            flags = words[: words.index("-o")]
            units.append(Unit(Path(entry["file"]), Path(entry["directory"]), compiler, flags))
    return units


@functools.cache
def digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


def tidy(root: Path, version: str, unit: Unit, inputs: list[Path]) -> bool:
    # The compiler's own warnings are the build's business.
    config = root / ".clang-tidy"
    command = ["clang-tidy", "--quiet", f"--config-file={config}", str(unit.source)]
    command += ["--", *unit.flags, "-w"]
    digests = [digest(file) for file in [*inputs, config] if file.exists()]
    # Without the root in the key, all checkouts share their passes.
    key = "\n".join([version, *command, *digests]).replace(str(root), "")
    passed = CACHE / hashlib.sha256(key.encode()).hexdigest()
    if passed.exists():
        return True

    result = subprocess.run(command, cwd=unit.folder, capture_output=True, text=True)
    if result.returncode != 0:
        print(result.stdout + result.stderr, end="", flush=True)
        return False
    print(f"clang-tidy: {unit.source.relative_to(root)} passed", flush=True)
    passed.touch()
    return True


def check(root: Path, build: Path, files: list[Path]) -> bool:
    """Checks, for each of `files`, a unit that includes it."""
    CACHE.mkdir(parents=True, exist_ok=True)
    version = subprocess.check_output(["clang-tidy", "--version"], text=True).partition("\n")[0]
    units = built_units(build)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        work = []
        unseen = set(files)
        for unit, inputs in zip(units, pool.map(Unit.inputs, units), strict=True):
            if not unseen.isdisjoint(inputs):
                work.append((unit, inputs))
                unseen.difference_update(inputs)
        plain = ["-std=c++20", f"-I{root}", f"-I{root}/client/include"]
        for file in sorted(unseen):
            if file.suffix == ".cc":  # It is built some other way.
                unit = Unit(file, build, "c++", plain)
                work.append((unit, unit.inputs()))

        # The slowest first, so that no core is left idle at the end.
        work.sort(key=lambda job: -len(job[1]))
        results = list(pool.map(lambda job: tidy(root, version, *job), work))
    return all(results)
