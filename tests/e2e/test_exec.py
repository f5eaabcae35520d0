"""`tether exec` runs a one-off beside a group."""

import pytest

from support import announce, gate, sh, wait_for
from support.terminal import CTRL_C, Terminal

SHOW = 'echo "$WEB_PORT $TETHER_TMPDIR $SHARED $FROM_FILE ${OWN-unset} $PWD"'


@pytest.fixture
def stack(tether):
    """What the service `web` of the group `dev` sees."""
    folder = tether.folder / "app"
    (folder / "site").mkdir(parents=True)
    (folder / ".env").write_text("FROM_FILE=filed\n")
    (folder / "dev.toml").write_text(f"""
        name = "dev"
        free_ports = ["WEB_PORT"]
        env = {{ SHARED = "shared" }}
        env_file = ".env"
        [tasks.web]
        kind = "service"
        command = '{SHOW} > ../../seen; exec sleep 600'
        env = {{ OWN = "own" }}
        cwd = "site"
        [tasks.worker]
        kind = "service"
        command = "sleep 600"
    """)
    tether.submit("-f", folder / "dev.toml")
    return tether.await_file("seen")


def test_it_has_the_variables_ports_and_folder_of_a_group_or_of_one_task(tether, stack):
    assert tether("exec", "dev/web", "--", *sh(SHOW)).out == stack
    port, scratch, *_ = stack.split()
    result = tether("exec", "dev", "--", *sh(SHOW), env={"SHARED": "mine"})
    assert result.out.split() == [port, scratch, "shared", "filed", "unset", f"{tether.folder}/app"]
    options = ["-e", "SHARED=given", "--cwd", "site"]
    result = tether("exec", "dev", *options, "--", *sh(SHOW), env={"OWN": "mine"})
    assert result.out.split()[2:] == ["given", "filed", "mine", f"{tether.folder}/app/site"]


def test_it_passes_on_input_output_and_the_exit_code_and_never_affects_the_group(tether, stack):
    wait_for(lambda: all(task["ready"] for task in tether.status("dev")["tasks"]), "the services")
    before = tether.events("dev")
    script = "cat; touch $TETHER_TMPDIR/left; echo oops >&2; sleep 601 & exit 7"
    result = tether.shell(f"echo in | tether exec dev -- sh -c '{script}'", code=7)
    assert (result.out, result.err) == ("in\n", "oops\n")
    tether("exec", "dev", "--", *sh("kill -9 $$"), code=137)
    tether("exec", "dev", "--", "tether", "fail", "on purpose", code=1)
    assert "not found" in tether("exec", "dev", "--", "no-such-program", code=127).err
    tether("exec", "dev", "--", *sh("test -e $TETHER_TMPDIR/left"))
    assert tether.events("dev") == before
    assert len(tether.processes("sleep")) == 2


def test_it_outlasts_the_daemon_and_the_group(tether, stack, crash):
    script = f"cd {tether.folder}; {announce()}; {gate()}; echo $SHARED; exit 3"
    one_off = tether.start("exec", "dev", "--", *sh(script))
    tether.announced()
    crash()
    tether("stop", "dev")
    tether.open_gate()
    assert one_off.finish(3).out == "shared\n"
    assert "has ended" in tether("exec", "dev", "--", "true", code=125).err


def test_at_a_terminal_it_gets_one(tether, stack):
    script = "trap 'exit 5' INT; stty size; read word; echo $word$TERM; read word"
    terminal = Terminal(tether, "tether", "exec", "dev", "--", *sh(script), env={"TERM": "vt220"})
    terminal.expect(b"24 80")
    terminal.type(b"a\r")
    terminal.expect(b"avt220")
    terminal.type(CTRL_C)
    terminal.finish(5)
    Terminal(tether, "tether", "exec", "dev", "-T", "--", "test", "-t", 1).finish(1)


def test_the_python_client_execs(tether, stack, python):
    result = python.run(f"""
        client = Client()
        once = client.exec(client.target("dev/web"), TaskSpec(command=["sh", "-c", {SHOW!r}]))
        assert once.wait().exit_code == 0
        os.write(1, b"".join(chunk.data for chunk in once.logs()))
        assert "OWN" not in client.group("dev").surroundings().environment
    """)
    assert result.out == stack
