"""Nodes that meet with no server set up, and what an etcd asks of them."""

import signal
import stat

import pytest

from support import gate, sh, wait_for
from support.certificates import Authority
from support.etcd import Etcd
from support.network import Network

PLACE = f"{Network.address(0)}:29400"
WAIT = sh(f"echo $$ > started.$RANK; {gate()}")


class Hosts:
    """Two machines that share a home, as a cluster's do. Each run has a private daemon."""

    def __init__(self, tether):
        self.tether = tether
        self.network = Network(tether, 2)
        self.temporary = tether.scratch / "tmp"
        self.temporary.mkdir()
        tether.env["TMPDIR"] = str(self.temporary)

    def run(self, host, *arguments, at=PLACE, nodes=2, **options):
        meeting = ["--private", "--rendezvous", at, "--nodes", nodes]
        return self.tether.start("run", *meeting, *arguments, via=self.network.on(host), **options)

    def await_ranks(self):
        return [self.tether.announced(f"started.{rank}") for rank in range(2)]

    def etcd(self):
        return wait_for(lambda: self.tether.processes("etcd"), "an etcd")[0]


@pytest.fixture
def hosts(tether):
    made = Hosts(tether)
    yield made
    assert tether.processes("etcd") == []


def test_nodes_meet_in_any_order_and_leave_nothing(tether, hosts):
    for order in ([1, 0], [0, 1]):
        runs = []
        for host in order:
            runs.append(hosts.run(host, "--", *sh("echo $WORLD_SIZE $TORCHELASTIC_RUN_ID")))
            wait_for(lambda: b"meeting" in runs[-1].stderr, "it to wait")  # noqa: B023
        assert [run.finish().out for run in runs] == ["2 job\n"] * 2
        assert tether.processes("etcd") == []
        assert list(hosts.temporary.iterdir()) == []
    key = tether.scratch / ".config/tether/job-key"
    assert stat.S_IMODE(key.stat().st_mode) == 0o600
    assert list(key.parent.iterdir()) == [key]


def test_two_nodes_on_one_machine_share_an_etcd_and_a_cause(hosts):
    script = sh('[ $RANK = 0 ] && exec sleep 1000; echo "ValueError: bad" >&2; exit 3')
    runs = [hosts.run(0, "--", *script, at="localhost:29400") for _ in range(2)]
    for run in runs:
        assert "failed: rank.1 on node0" in run.finish(3).err


def test_the_host_waits_for_a_node_that_has_not_read_the_verdict(tether, hosts):
    cleanup = f"tether resource add -- sh -c 'echo $$ > cleaning; {gate()}'"
    host = hosts.run(0, "--log-dir", "logs", "--rendezvous-lease", "1h", "--", "true")
    other = hosts.run(1, "--rendezvous-lease", "1h", "--", *sh(cleanup))
    tether.announced("cleaning")
    assert host.running
    assert hosts.etcd().alive
    tether.open_gate()
    host.finish()
    other.finish()


def test_only_those_with_the_key_get_in(tether, hosts):
    key = {"TETHER_JOB_KEY": "right"}
    host = hosts.run(0, "--", "true", env=key)
    wrong = hosts.run(1, "--", "true", env={"TETHER_JOB_KEY": "wrong"}).finish(125)
    assert "does not have this node's job key" in wrong.err

    certificate, its_key = Authority(tether.folder).sign("stranger")
    tls = [f"--endpoints=https://{PLACE}", "--insecure-skip-tls-verify"]
    strangers = [[f"--endpoints={PLACE}"], tls, [*tls, "--cert", certificate, "--key", its_key]]
    for options in strangers:
        get = ["etcdctl", *options, "--command-timeout=1s", "get", "--prefix", "/"]
        assert tether.spawn(*hosts.network.on(1), *get).finish(1).out == ""
    sockets = tether.spawn(*hosts.network.on(0), "ss", "-Hltn").finish().out
    assert [line.split()[3] for line in sockets.splitlines()] == ["*:29400"]

    # A file that was copied by hand holds the same key.
    file = tether.scratch / ".config/tether/job-key"
    file.parent.mkdir(parents=True)
    file.write_bytes(b"\xef\xbb\xbfright\r\n")
    file.chmod(0o644)
    assert "chmod 600" in hosts.run(1, "--", "true").finish(125).err
    file.chmod(0o600)
    hosts.run(1, "--", "true").finish()
    host.finish()


def test_the_job_outlives_its_etcd_and_the_hosts_daemon(tether, hosts):
    runs = [hosts.run(host, "--", *WAIT) for host in range(2)]
    hosts.await_ranks()
    for number in (signal.SIGTERM, signal.SIGKILL):
        etcd = hosts.etcd()
        etcd.signal(number)
        etcd.await_exit()
    for daemon in tether.processes("tetherd"):
        daemon.signal(signal.SIGKILL)
    tether.open_gate()
    for run in runs:
        run.finish()


def test_the_loss_of_the_host_is_the_cause(hosts):
    runs = [
        hosts.run(host, "--rendezvous-lease", "6s", "--node-rank", host, "--", *WAIT)
        for host in range(2)
    ]
    hosts.await_ranks()
    hosts.network.cut_off(0)
    error = runs[1].finish(1).err
    assert "failed: node0: the job's private etcd" in error
    assert "an outside etcd" in error
    runs[0].finish(1)


def test_a_host_that_never_comes_is_named(hosts):
    error = hosts.run(1, "--rendezvous-timeout", "2s", "--", "true").finish(125).err
    assert f"cannot reach etcd at {PLACE}" in error


def test_an_etcd_that_cannot_start_is_the_cause(tether, hosts):
    broken = tether.folder / "etcd"
    broken.write_text("#!/bin/sh\necho 'flag provided but not defined' >&2; exit 2\n")
    broken.chmod(0o755)
    run = hosts.run(0, "--", "true", env={"PATH": f"{tether.folder}:{tether.env['PATH']}"})
    assert 'said "flag provided but not defined"' in run.finish(125).err


def test_an_outside_etcd_with_users(tether, hosts):
    etcd = Etcd(tether, hosts.network)
    etcd.add_users(ann="/tether/job/", bob="/other/")

    def join(code, **variables):
        run = hosts.run(0, "--", "true", at=f"etcd://{etcd.endpoint}/job", nodes=1, env=variables)
        return run.finish(code).err

    join(0, ETCDCTL_USER="ann:pass:word")
    join(0, ETCDCTL_USER="ann", ETCDCTL_PASSWORD="pass:word")
    assert "etcd wants a user" in join(125)
    assert "has no password" in join(125, ETCDCTL_USER="ann")
    assert 'no user "ann" with that password' in join(125, ETCDCTL_USER="ann:wrong")
    assert "does not let this user" in join(125, ETCDCTL_USER="bob:pass:word")
    etcd.server.close()


@pytest.mark.parametrize(
    ("place", "message"),
    [
        ("auto", "only under srun"),
        ("localhost", "names no port"),
        (":29400", "names no host"),
        ("localhost:0", "from 1 to 65535"),
        ("localhost:70000", "from 1 to 65535"),
        ("::1:29400", "not in brackets"),
    ],
)
def test_a_bad_place_is_refused(tether, place, message):
    assert message in tether("run", "--rendezvous", place, "--nodes", 2, "true", code=125).err
