"""The jobs of tests/corpus: each hang is named with its rank and line, and no healthy job is.

A few run with a low floor. With --corpus, all run with tether's defaults.
"""

import shutil

import pytest

from corpus.cases import HANGS, HEALTHY
from corpus.launch import prepare
from corpus.trial import stuck_detection, try_case
from support import need, need_tool
from support.waiting import PATIENCE


def pytest_generate_tests(metafunc):
    for name, cases in (("hang", HANGS), ("healthy", HEALTHY)):
        if name in metafunc.fixturenames:
            chosen = [case for case in cases if case.quick or metafunc.config.getoption("corpus")]
            metafunc.parametrize(name, chosen, ids=lambda case: case.name)


@pytest.fixture
def outcome_of(request, tether):
    if request.config.getoption("corpus"):
        watcher = stuck_detection(PATIENCE, phase=60)
    else:
        watcher = stuck_detection(PATIENCE, phase=9, floor="3s")

    def run(case):
        if case.launcher.startswith("mpirun"):
            need(shutil.which("mpirun") and shutil.which("mpicc"), "Open MPI")
        tools = need_tool("py-spy").parent
        with prepare(tether.folder, tether.env, tools, [case]) as site:
            return try_case(site, case, watcher)

    return run


def test_a_hang_is_named_with_its_rank_and_line(outcome_of, hang):
    outcome = outcome_of(hang)
    assert outcome.verdict == ("missed" if hang.is_missed else "caught"), outcome.detail


def test_a_healthy_job_raises_no_alarm(outcome_of, healthy):
    outcome = outcome_of(healthy)
    assert outcome.verdict == "quiet", outcome.detail
