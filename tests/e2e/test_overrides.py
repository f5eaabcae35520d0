"""Several group files at once, defaults at the top, and variables that refer to others."""


def write(tether, files):
    for name, text in files.items():
        (tether.folder / name).parent.mkdir(exist_ok=True)
        (tether.folder / name).write_text(text)


def checked(tether, *names):
    flags = [word for name in names for word in ("-f", name)]
    return {task["name"]: task for task in tether("check", *flags, "--json").json["tasks"]}


def test_a_later_file_overrides_key_by_key(tether):
    base = """
        env = { A = "base", B = "base" }
        [tasks.web]
        command = ["one", "two"]
        retries = 2
        env = { C = "base" }
    """
    mine = """
        env = { B = "mine" }
        [tasks.web]
        restart = "always"
        cwd = "sub"
        [tasks.extra]
        command = ["three"]
        after = "web"
    """
    write(tether, {"a.toml": base, "my/b.toml": mine, "c.toml": "\n[tasks.web]\nafter = 'x'"})
    tasks = checked(tether, "a.toml", "my/b.toml")
    assert tasks["web"]["command"] == ["one", "two"]
    assert tasks["web"]["env"] == {"A": "base", "B": "mine", "C": "base"}
    assert tasks["web"]["restart"] == "always"
    assert tasks["web"]["cwd"] == str(tether.folder / "my/sub")
    assert tasks["extra"]["cwd"] == str(tether.folder)
    assert (
        "c.toml:3: tasks.web.after" in tether("check", "-f", "a.toml", "-f", "c.toml", code=2).err
    )


def test_procfiles_override_and_are_overridden(tether):
    files = {
        "Procfile": 'web: serve "a\\b"\njobs: work\n',
        "Procfile.dev": "jobs: work -v\ncss: build\n",
        ".env": "KEY=value\n",
        "more.toml": "[tasks.jobs]\nreplicas = 2\n",
    }
    write(tether, files)
    tasks = checked(tether, "Procfile", "Procfile.dev", "more.toml")
    assert tasks["web"] == checked(tether, "Procfile")["web"]
    assert [task["env"]["PORT"] for task in tasks.values()] == ["5000", "5100", "5200"]
    assert "work -v" in tasks["jobs"]["command"][-1] and tasks["jobs"]["replicas"] == 2


def test_restart_at_the_top_is_a_default_under_which_a_setup_can_succeed(tether):
    text = """
        restart = "always"
        tasks.web = { command = "x", kind = "service" }
        tasks.once = { command = "x", kind = "service", restart = "never" }
        tasks.migrate = { command = "x", kind = "setup" }
    """
    write(tether, {"s.toml": text})
    policies = [task["restart"] for task in checked(tether, "s.toml").values()]
    assert policies == ["always", "never", "on-failure"]


def test_a_free_port_reaches_every_env_file_and_the_clean_ups(tether):
    text = """
        free_ports = ["P"]
        env_file = "group.env"
        tasks.a = { command = 'echo $P $URL $DEEP $TEXT $OWN $FLAG', env_file = "own.env" }
        cleanup = [{ command = 'echo $URL > cleaned' }]
    """
    group_env = "URL=pa$$word:${P}\nDEEP=${NONE:-${URL}}/x\nTEXT='${P}'\n"
    files = {
        "s.toml": text,
        "group.env": group_env,
        "own.env": "OWN=${P:-80}",
        "f.env": "FLAG=${P}",
    }
    write(tether, files)
    port, *rest = tether("run", "-f", "s.toml", "--env-file", "f.env", env={"P": "1"}).out.split()
    assert int(port) > 1
    assert rest == [f"pa$$word:{port}", f"pa$$word:{port}/x", "${P}", port, port]
    assert tether.await_file("cleaned") == f"pa$$word:{port}\n"


def test_a_value_in_env_stands_as_it_is_unless_it_asks_to_be_expanded(tether):
    text = """
        free_ports = ["P"]
        env.PATH = { expand = "/first:${PATH}" }
        [tasks.a]
        command = 'echo $P $PLAIN $PATH $URL'
        replicas = 1
        env.PLAIN = "${PATH}"
        env.PATH = { expand = "/own:${PATH}" }
        env.URL = { expand = "${HOST:-localhost}:${P}/${RANK}" }
    """
    write(tether, {"s.toml": text, "bad.toml": "tasks.a.env.X = { expand = '${' }"})
    run = tether("run", "-f", "s.toml")
    port, *rest = run.out.split()
    assert rest == ["${PATH}", f"/own:/first:{tether.env['PATH']}", f"localhost:{port}/0"]
    assert run.err == ""
    (warning,) = tether("check", "-f", "s.toml").err.splitlines()
    assert "s.toml:7: tasks.a.env.PLAIN: ${PATH} is not expanded" in warning
    bad = tether("check", "-f", "s.toml", "-f", "bad.toml", code=2).err
    assert "bad.toml:1: tasks.a.env.X.expand: ${ must begin" in bad
