"""conda_notices.py FOLDER RECORD...: copies the licence files of installed conda packages.

A RECORD is a file in an environment's conda-meta/. Prints a line for each package.
"""

import json
import shutil
import sys
from pathlib import Path


def copy_notices(record: Path, folder: Path) -> str:
    package = json.loads(record.read_text())
    # Most packages keep these in conda's cache. GCC's libraries install theirs.
    files = list(Path(package["extracted_package_dir"]).glob("info/licenses/*"))
    files += [
        record.parents[1] / name for name in package["files"] if name.startswith("share/licenses/")
    ]
    if not files:
        sys.exit(f"dist: {package['name']} has no licence file; reinstall {record.parents[1]}")
    for file in files:
        shutil.copyfile(file, folder / f"{package['name']}.{file.name}")
    return "{name}: conda-forge package {version} {build}, {license}".format_map(package)


if __name__ == "__main__":
    for name in sys.argv[2:]:
        print(copy_notices(Path(name), Path(sys.argv[1])))
