"""The installed programs need nothing from the checkout."""

import shutil
import subprocess

import pytest

from support import BUILD, ROOT
from support.needs import is_sanitized

BUILDS = {
    "find_package": "cmake -B out -G Ninja -DCMAKE_PREFIX_PATH=$PREFIX && cmake --build out",
    "pkg-config": """export PKG_CONFIG_PATH=$(dirname $(find $PREFIX -name tether.pc)); mkdir out
        c++ -std=c++20 consumer.cc -o out/consumer $(pkg-config --cflags --libs tether) $LDFLAGS""",
}


def install_and_move(tether):
    prefix = tether.scratch / "prefix"
    subprocess.run(["cmake", "--install", BUILD, "--prefix", prefix], check=True)
    return prefix.rename(tether.scratch / "moved")


def test_the_installed_programs_work_for_an_ordinary_user(tether):
    moved = install_and_move(tether)
    tether.drop_privileges()
    tether.use_programs(moved / "bin")

    tether.submit("--", "sleep", 600)
    assert tether("run", "--log-dir", "logs", "--", "echo", "installed").out == "installed\n"
    assert (tether.folder / "logs/report.json").exists()
    assert {"tetherd", "tether-keeper"} <= {process.name for process in tether.processes()}
    for process in tether.processes():
        assert bytes(ROOT) not in process.read("maps")
    assert (moved / "share/tether/proto/tether/v1/service.proto").exists()


@pytest.mark.parametrize("way", BUILDS)
def test_a_project_outside_the_checkout_builds_and_finds_the_installed_daemon(tether, way):
    moved = install_and_move(tether)
    project = shutil.copytree(ROOT / "tests/e2e/consumer", tether.folder / "project")
    flags = "-fsanitize=address,undefined -static-libasan -static-libubsan"
    variables = {"PREFIX": str(moved), "LDFLAGS": flags if is_sanitized() else ""}
    tether.spawn("bash", "-c", BUILDS[way], cwd=project, env=variables).finish(patience=180)

    (tether.folder / "shards").mkdir()
    result = tether.spawn(project / "out/consumer", env={"PATH": "/nowhere"}).finish()
    assert result.out == "interrupted\n"
    assert tether("logs", "train").out == "enough\n"
    assert not (tether.folder / "shards").exists()
    assert bytes(moved) in tether.daemon().read("maps")
