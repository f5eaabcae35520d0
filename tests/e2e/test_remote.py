"""Clients on other hosts, over mutual TLS."""

import getpass
import signal

import grpc
import pytest

from support import announce, members, sh, wait_for
from support.api import Api
from support.certificates import Authority
from support.network import Network


@pytest.fixture
def authority(tether):
    return Authority(tether.folder)


def serve(tether, authority, host="127.0.0.1", via=(), revocations=None):
    """Starts a daemon, and returns the variables of a client that it knows."""
    certificate, key = authority.sign("daemon", host)
    tether.configure(f"""
        [remote]
        listen = "{host}:0"
        certificate = "{certificate}"
        key = "{key}"
        authority = "{authority.file}"
        lease = "3s"
        {f'revocations = "{revocations}"' if revocations else ""}
        [remote.users]
        worker = "{getpass.getuser()}"
    """)
    tether.start_daemon(via)
    address = tether("daemon", "status", "--json").json["remote_address"]
    return authority.variables("worker") | {"TETHER_ADDRESS": address}


def test_a_remote_run_carries_only_what_it_names(tether, authority):
    remote = serve(tether, authority) | {"SECRET": "stays here"}
    script = sh('echo "${SECRET-unset} $NAMED $(pwd)"; exit 3')
    assert (
        tether("run", "-e", "NAMED=yes", "--", *script, env=remote, code=3).out == "unset yes /\n"
    )
    assert tether("run", "--cwd", "/usr", "--", "pwd", env=remote).out == "/usr\n"


def test_python_reaches_it_too(tether, authority, each_python):
    each_python.run(
        """
        group = Client().submit(GroupSpec(tasks=[TaskSpec(command=["env"])]))
        assert group.wait().state == "succeeded"
        assert b"SECRET" not in b"".join(chunk.data for chunk in group.logs())
        with refused("unavailable", "cannot reach the daemon", "authority"):
            Client(tls=tether.Tls(certificate="old.pem", key="old.key")).list()
        with refused("invalid_argument", "cannot read missing.pem"):
            Client(tls=tether.Tls(key="missing.pem"))
        """,
        env=authority.variables("old", expired=True) | serve(tether, authority) | {"SECRET": "1"},
    )


@pytest.mark.parametrize("flaw", ["unmapped", "other authority", "expired", "no certificate"])
def test_a_flawed_client_is_refused(tether, authority, flaw):
    remote = serve(tether, authority)
    expected = "both certificates must be in date and from the authority"
    if flaw == "unmapped":
        remote |= authority.variables("stranger")
        expected = 'the certificate of "stranger" stands for no user here'
    elif flaw == "other authority":
        remote |= Authority(tether.folder, "other").variables("worker")
        remote["TETHER_TLS_AUTHORITY"] = str(authority.file)
    elif flaw == "expired":
        remote |= authority.variables("worker", expired=True)
    else:
        del remote["TETHER_TLS_CERTIFICATE"]
        expected = "TCP needs mutual TLS, and TETHER_TLS_CERTIFICATE is not set"
    result = tether("submit", "--", "true", env=remote, code=None)
    assert result.code != 0 and expected in result.err
    assert tether.groups() == []


def test_a_reload_shuts_a_revoked_certificate_out_and_lets_its_successor_in(tether, authority):
    remote = serve(tether, authority, revocations=authority.revoke())
    group = tether.submit("--", *sh("echo begun; exec sleep 600"))
    follower = tether.start("logs", "-f", group, env=remote)
    follower.await_output(b"begun")

    # As a file that has been through Windows.
    lists = authority.revoke("worker")
    lists.write_bytes(b"\xef\xbb\xbf" + lists.read_bytes().replace(b"\n", b"\r\n"))
    tether.daemon().signal(signal.SIGHUP)
    assert "your certificate has been revoked" in follower.finish(1).err
    assert "your certificate has been revoked" in tether("status", env=remote, code=1).err

    remote |= authority.variables("worker")
    assert tether("run", "--", "echo", "back", env=remote).out == "back\n"


@pytest.mark.parametrize("flaw", ["no list", "damaged", "other authority", "missing"])
def test_a_bad_revocation_list_is_refused_and_the_old_one_stays(tether, authority, flaw):
    lists = authority.revoke()
    remote = serve(tether, authority, revocations=lists)
    good = authority.revoke("worker").read_text()
    tether.daemon().signal(signal.SIGHUP)
    wait_for(lambda: tether("status", env=remote, code=None).code, "the revocation")

    (tether.folder / "forged").mkdir()
    text, expected = {
        "no list": (authority.file.read_text(), "has no revocation list"),
        "damaged": (good + good[:60] + good[124:], "has a damaged revocation list"),
        "other authority": (
            Authority(tether.folder / "forged").revoke().read_text(),
            "has a list that no certificate in remote.authority has signed",
        ),
        "missing": (None, "cannot read"),
    }[flaw]
    lists.unlink()
    if text:
        lists.write_text(text)
    tether.daemon().signal(signal.SIGHUP)
    wait_for(lambda: expected in (tether.home / "tetherd.log").read_text(), "the complaint")
    assert "revoked" in tether("status", env=remote, code=1).err


def test_plain_text_is_refused(tether, authority):
    api = Api(tether, serve(tether, authority)["TETHER_ADDRESS"])
    with api.channel, pytest.raises(grpc.RpcError) as refusal:
        api.channel.unary_unary("/tether.v1.TetherService/GetDaemon")(b"", timeout=60)
    assert refusal.value.code() == grpc.StatusCode.UNAVAILABLE


def test_a_client_does_not_trust_a_daemon_of_another_authority(tether, authority):
    remote = serve(tether, authority)
    remote["TETHER_TLS_AUTHORITY"] = str(Authority(tether.folder, "other").file)
    assert "cannot reach the daemon" in tether("status", env=remote, code=1).err


def test_there_is_no_tcp_without_certificates(tether):
    tether.configure('[remote]\nlisten = "127.0.0.1:0"\n')
    result = tether.spawn("tetherd", "--check").finish(2)
    assert "there is no TCP without mutual TLS" in result.err


@pytest.mark.parametrize("library", ["c++", "python"])
def test_a_partition_ends_a_members_lease_on_both_sides(tether, authority, python, library):
    network = Network(tether, 1)
    remote = serve(tether, authority, network.address(None), network.on(None))
    group = tether.submit("--name", "train", "--", "sleep", "1000")
    scratch = tether.folder / "shards"
    scratch.mkdir()
    if library == "python":
        command = python.command(f"""
            with Member.join(Client(), "train") as member:
                member.add_path("{scratch}")
                member.add_resource("feed", lambda cause: say("closing"))
                announce()
                member.wait()
        """)
    else:
        script = (
            f"join train; path shards {scratch}; callback feed {{ say closing }}; announce; wait"
        )
        command = members.member(script)
    member = tether.spawn(*network.on(0), *command, env=remote)
    tether.announced()
    assert members.resources(tether, group)["feed"]["state"] == "held"

    network.cut_off(0)
    member.await_output(b"closing")
    cause = tether.wait(group, 1)["cause"]
    assert cause["kind"] == "lost" and "has not been heard from for 3s" in cause["message"]
    assert not scratch.exists()


def test_a_remote_run_that_is_killed_has_its_group_interrupted(tether, authority):
    network = Network(tether, 1)
    remote = serve(tether, authority, network.address(None), network.on(None))
    script = sh(f"{announce()}; exec sleep 1000")
    run = tether.start("run", "--cwd", tether.folder, "--", *script, via=network.on(0), env=remote)
    task = tether.announced()
    run.close()
    wait_for(lambda: not task.alive, "the task to be stopped")
    assert "from another host has gone" in tether.wait(1, 130)["cause"]["message"]
