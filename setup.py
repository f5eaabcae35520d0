"""Takes the Python client's version and its descriptors from the rest of the repository."""

import re
import subprocess
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

ROOT = Path(__file__).resolve().parent


class BuildWithDescriptors(build_py):  # type: ignore[misc]
    def run(self) -> None:
        super().run()
        out = Path(self.build_lib, "tether", "_rpc", "service.binpb")
        flags = [f"-I{ROOT / 'proto'}", "--include_imports", f"--descriptor_set_out={out}"]
        try:
            subprocess.run(["protoc", *flags, "tether/v1/service.proto"], check=True)
        except FileNotFoundError:
            raise SystemExit(
                "cannot build tether's Python client: there is no protoc in PATH; install "
                "protobuf-compiler from your distribution, or libprotobuf from conda-forge"
            ) from None


setup(
    version=re.findall(r"project\(tether VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[0],
    cmdclass={"build_py": BuildWithDescriptors},
)
