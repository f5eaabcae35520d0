import os
import signal
import sys
from pathlib import Path

import pytest

from support import need_tool
from support.api import Api
from support.disk import small_disk
from support.kernels import kernel
from support.python import Python, install
from support.sandbox import Tether
from support.stacks import crasher


def pytest_configure():
    # The tests fork only to exec, so gRPC need not prepare for it.
    os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
    # Under `nohup` or `&` these are ignored, and what the tests start would inherit that.
    for name in ("HUP", "INT", "QUIT", "TSTP", "TTIN", "TTOU"):
        number = signal.Signals[f"SIG{name}"]
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    tether = getattr(item, "funcargs", {}).get("tether")
    if report.failed and tether:
        for log in tether.scratch.rglob("tetherd.log"):
            report.sections.append((str(log), log.read_text(errors="replace")[-4000:]))


@pytest.fixture
def tether(request):
    """A fresh home with no daemon yet. The test fails if a process of it is left at the end."""
    sandbox = Tether()
    if kind := request.config.getoption("kernel"):
        sandbox.kernel = kernel(kind)
    yield sandbox
    sandbox.close()


@pytest.fixture(params=[False, True], ids=["calm", "killed"])
def crash(request, tether):
    """The test runs twice: once this does nothing, and once it kills and replaces the daemon."""
    return crasher(tether, request.param)


@pytest.fixture
def connect(tether):
    """Makes a gRPC client for the daemon that is running."""
    clients = []

    def make():
        clients.append(Api(tether))
        return clients[-1]

    yield make
    for client in clients:
        client.channel.close()


@pytest.fixture
def api(tether, connect):
    """A gRPC client for a daemon with the default settings."""
    tether("daemon", "start")
    return connect()


@pytest.fixture
def disk(tether):
    """The 16 MiB disk that the home is on."""
    with small_disk(tether, "16m") as disk:
        yield disk


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """The folder in which the Python client's wheel is installed, once for all workers."""
    base = tmp_path_factory.getbasetemp()
    return install(base.parent if "PYTEST_XDIST_WORKER" in os.environ else base)


@pytest.fixture
def python(tether, site):
    """Runs scripts that use the Python client, on Debian's gRPC."""
    return Python(tether, Path(sys.executable), site)


@pytest.fixture(params=["debian", "conda"])
def each_python(request, tether, site):
    """The same, and again on conda-forge's."""
    is_debian = request.param == "debian"
    return Python(tether, Path(sys.executable) if is_debian else need_tool("python"), site)
