"""The installed programs need nothing from the checkout."""

import subprocess

from support import BUILD, ROOT


def test_the_installed_programs_work_for_an_ordinary_user(tether):
    prefix = tether.scratch / "prefix"
    subprocess.run(["cmake", "--install", BUILD, "--prefix", prefix], check=True)
    moved = prefix.rename(tether.scratch / "moved")
    tether.drop_privileges()
    tether.use_programs(moved / "bin")

    tether.submit("--", "sleep", 600)
    assert tether("run", "--log-dir", "logs", "--", "echo", "installed").out == "installed\n"
    assert (tether.folder / "logs/report.json").exists()
    assert {"tetherd", "tether-keeper"} <= {process.name for process in tether.processes()}
    for process in tether.processes():
        assert bytes(ROOT) not in process.read("maps")
    assert (moved / "share/tether/proto/tether/v1/service.proto").exists()
