"""Runs every linter on the project's files, or on those named. `./dev lint` calls this."""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path

import layers
import tidy

ROOT = Path(__file__).resolve().parent.parent
# Tests need no annotations. What they build on, and the benchmarks, do.
UNTYPED = ("test_*.py", "conftest.py", "tests/corpus/jobs/*.py", "tests/e2e/programs/*.py")


def project_files() -> list[Path]:
    listing = subprocess.check_output(
        ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"], cwd=ROOT, text=True
    )
    return sorted({ROOT / name for name in listing.split("\0") if (ROOT / name).is_file()})


def is_shell(file: Path) -> bool:
    if file.suffix:
        return file.suffix in (".sh", ".bash")
    with file.open("rb") as stream:
        first_line = stream.readline(100).rstrip()
    return first_line.startswith(b"#!") and first_line.endswith((b"/sh", b" sh", b"bash"))


def is_installed(program: str) -> bool:
    if shutil.which(program) is None:
        print(f"lint: {program} is missing; docs/contributing.md says where to get it", flush=True)
        return False
    return True


def check(command: list[str], files: list[Path]) -> bool:
    if not files:
        return True
    names = [str(file.relative_to(ROOT)) for file in files]
    return is_installed(command[0]) and subprocess.call([*command, *names], cwd=ROOT) == 0


def lint(build: Path, files: list[Path]) -> dict[str, bool]:
    """Whether each linter passed."""
    cpp = [file for file in files if file.suffix in (".cc", ".h")]
    python = [file for file in files if file.suffix == ".py"]
    typed = [file for file in python if not any(map(file.match, UNTYPED))]
    protos = [ROOT / "proto"] if any(file.suffix == ".proto" for file in files) else []
    return {
        "layers": layers.check(ROOT, project_files()),
        "clang-format": check(["clang-format", "--dry-run", "--Werror"], cpp),
        "buf": check(["buf", "lint"], protos),
        "shellcheck": check(["shellcheck", "--external-sources"], list(filter(is_shell, files))),
        "ruff check": check(["ruff", "check", "--quiet"], python),
        "ruff format": check(["ruff", "format", "--quiet", "--diff"], python),
        "mypy": check(["mypy", "--no-error-summary"], typed),
        "clang-tidy": not cpp or (is_installed("clang-tidy") and tidy.check(ROOT, build, cpp)),
    }


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev lint", description=__doc__)
    parser.add_argument("build", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("paths", type=Path, nargs="*", metavar="FILE", help="a file or a folder")
    arguments = parser.parse_args()

    known = project_files()
    files = set() if arguments.paths else set(known)
    for path in arguments.paths:
        found = [file for file in known if file.is_relative_to(path.resolve())]
        if not found:
            parser.error(f"{path} is none of the project's files")
        files.update(found)

    failed = [name for name, passed in lint(arguments.build, sorted(files)).items() if not passed]
    print(f"lint: failed: {', '.join(failed)}" if failed else "lint: passed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
