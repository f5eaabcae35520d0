"""What `./dev dist` has built, and a clone, each installed by a user who is not root."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from support import BUILD, ROOT, need, need_root, need_tool
from support.needs import CACHE
from support.sandbox import NOBODY

DIST = BUILD / "dist"
PYTHON = "/mnt/tools/bin/python"  # It has PyTorch, grpcio and protobuf, and no py-spy beside it.
BECOME_NOBODY = ["--setuid", NOBODY, "--setgid", NOBODY]
CLIENT = """
from tether import Client, GroupSpec, TaskSpec
print(Client().submit(GroupSpec(tasks=[TaskSpec(command=["true"])])).wait().state)
"""


def built(pattern):
    [file] = DIST.glob(pattern)
    return file


class Host:
    """A mount namespace in which an ordinary user can read the tools, and not the checkout."""

    def __init__(self, tether):
        need_root()
        self.tether = tether
        self.tools = need_tool("python").parents[1]
        shutil.copy(ROOT / "config/examples/train.py", tether.folder)
        for folder in (tether.scratch, tether.folder):
            os.chown(folder, NOBODY, NOBODY)
        tether.env["PATH"] = "/usr/bin:/bin"
        private = ["unshare", "--mount", "--propagation", "private"]
        holder = tether.spawn(*private, "sh", "-c", "echo $$ > holder; exec sleep 86400")
        self.enter = ["nsenter", f"--mount=/proc/{tether.announced('holder').pid}/ns/mnt"]
        assert holder.running
        self.mount("-t", "tmpfs", "tmpfs", "/mnt")
        self.bind(self.tools, "/mnt/tools")
        self.mount("--bind", "/dev/null", "/mnt/tools/bin/py-spy")

    def mount(self, *arguments):
        subprocess.run([*self.enter, "mount", "--no-mtab", *arguments], check=True)

    def bind(self, source, target):
        self.mount("--mkdir", "--rbind", source, target)

    def log_in(self, root="/", user=BECOME_NOBODY):
        if root == "/":
            self.mount("-t", "tmpfs", "tmpfs", ROOT)
        place = ["--root", root, "--wd", self.tether.folder]
        self.tether.prefix = [*self.enter, "unshare", *place, *user]

    def download(self, path):
        copy = shutil.copytree if path.is_dir() else shutil.copy
        return Path(copy(path, self.tether.folder / path.name))

    def clone(self):
        clone = self.tether.folder / "clone"
        subprocess.run(["git", "clone", "--quiet", "--no-hardlinks", ROOT, clone], check=True)
        subprocess.run(["chown", "-R", f"{NOBODY}:{NOBODY}", clone], check=True)
        return clone

    def run(self, *argv, patience=300, **options):
        return self.tether.spawn(*argv, **options).finish(patience=patience).out

    def unpack_tarball(self):
        """Into a folder whose name needs quoting."""
        folder = self.tether.folder / "my tools"
        self.run("mkdir", folder)
        self.run("tar", "-C", folder, "-xf", self.tarball)
        [top] = folder.iterdir()
        self.tether.use_programs(top / "bin")
        return top

    def make_venv(self):
        self.run(PYTHON, "-m", "venv", "--system-site-packages", "--without-pip", "venv")
        return self.tether.folder / "venv/bin"

    def enter_old_root(self, glibc, user=BECOME_NOBODY):
        """It has that glibc, and the test's own folders. It has not even a shell."""
        sysroots = list(CACHE.glob(f"tether/glibc-{glibc}/*/sysroot"))
        need(sysroots, f"glibc {glibc} from conda-forge")
        root = self.tether.scratch / "root"
        for folder in ("lib64", "usr/bin"):
            shutil.copytree(
                sysroots[0] / folder,
                root / folder,
                symlinks=True,
                ignore=shutil.ignore_patterns("*.a", "locale", "gconv"),
            )
        (root / "etc").mkdir()
        (root / "etc/hosts").write_text(f"127.0.0.1 localhost {os.uname().nodename}\n")
        for folder in (self.tether.scratch, "/mnt", "/proc", "/sys", "/dev"):
            self.bind(folder, f"{root}{folder}")
        (root / "tmp").mkdir(exist_ok=True)
        (root / "tmp").chmod(0o1777)
        self.log_in(root, user)
        assert self.run("/usr/bin/getconf", "GNU_LIBC_VERSION") == f"glibc {glibc}\n"
        return root


@pytest.fixture
def host(tether):
    host = Host(tether)
    host.tarball = host.download(built("*.tar.gz"))
    return host


def check_training(tether, python=PYTHON):
    output = tether("run", "-n", 2, "--", python, "train.py", "--steps", 20, patience=500).out
    assert "rank 0 of 2 is done" in output and "rank 1 of 2 is done" in output
    daemon = tether.daemon()
    assert Path(f"/proc/{daemon.pid}").stat().st_uid == NOBODY
    assert bytes(tether.programs) in daemon.read("maps")


def check_stacks(tether):
    script = (
        "import time\ndef load(): print(file=open('up', 'w'), flush=True); time.sleep(999)\nload()"
    )
    group = tether.submit("--", PYTHON, "-c", script)
    tether.await_file("up")
    [found] = tether("stacks", group, "--json").json["groups"]
    [thread] = found["processes"][0]["threads"]
    assert [frame["function"] for frame in thread["python_frames"]] == ["load", "<module>"]
    assert "Py_RunMain" in json.dumps(thread["native_frames"])


def test_the_tarball_works_wherever_it_is_unpacked(tether, host):
    host.log_in()
    top = host.unpack_tarball()
    check_training(tether)
    check_stacks(tether)
    venv = host.make_venv()
    host.run(venv / "python", "-m", "pip", "install", "--no-index", *top.glob("share/tether/*.whl"))
    assert host.run(venv / "python", "-c", CLIENT) == "succeeded\n"


def test_the_tarball_has_the_notices_of_what_it_bundles(host):
    host.log_in()
    notices = host.unpack_tarball() / "share/doc/tether/notices"
    listed = (notices / "README").read_text()
    linked = ["libc6-dev", "libgrpc-dev", "libssl-dev", "libdw-dev", "libsqlite3-dev"]
    for package in [*linked, "libcli11-dev", "py-spy", "etcd", "libunwind", "libgcc"]:
        assert f"\n{package}: " in listed
        assert list(notices.glob(f"{package}.*"))


@pytest.mark.parametrize("glibc", ["2.17", "2.28"])
def test_the_tarball_works_with_nothing_but_an_old_glibc(tether, host, glibc):
    host.log_in()
    host.unpack_tarball()
    host.enter_old_root(glibc)
    check_stacks(tether)
    if glibc != "2.17":  # PyTorch itself needs 2.28.
        check_training(tether)


def test_users_and_groups_from_a_directory_service_resolve(tether, host):
    """They are known only to a plug-in of the host's glibc, as those of LDAP and SSSD are."""
    host.log_in()
    host.unpack_tarball()
    root = host.enter_old_root("2.17", user=[])
    (root / "etc/nsswitch.conf").write_text("passwd: files db\ngroup: files db\n")
    (root / "var/db").mkdir(parents=True)
    user = f"dora:x:{NOBODY}:{NOBODY}::{tether.folder}:/bin/sh"
    group = f"lab:x:{NOBODY}:"
    for database, entry in {"passwd": user, "group": group}.items():
        keys = [f".{entry.split(':')[0]}", f"={NOBODY}", "00"]
        lines = "".join(f"{key} {entry}\n" for key in keys)
        makedb = [root / "usr/bin/makedb", "-o", root / f"var/db/{database}.db", "-"]
        subprocess.run(makedb, input=lines, text=True, check=True)

    tether.configure('[users]\ngroup = "lab"\n')
    tether.start_daemon()
    as_root = tether.prefix
    host.log_in(root)
    address = {"TETHER_ADDRESS": f"unix:{tether.home}/tether.sock"}
    tether("run", "--", "/usr/bin/getconf", "PAGESIZE", env=address)
    assert tether("status", 1, "--json", env=address).json["user"] == "dora"

    homeless = {"HOME": None, "TETHER_HOME": None, "MARKER": tether.marker}
    tether("daemon", "start", env=homeless)
    tether("daemon", "stop", env=homeless)
    assert (tether.folder / ".local/state/tether").is_dir()
    tether.prefix = as_root


def test_the_wheel_gives_a_virtual_environment_the_command_and_the_client(tether, host):
    wheel = host.download(built("*.whl"))
    host.log_in()
    venv = host.make_venv()
    host.run(venv / "python", "-m", "pip", "install", "--no-index", wheel)
    assert host.run(venv / "python", "-c", CLIENT) == "succeeded\n"  # Without being activated.
    tether.use_programs(venv)
    check_training(tether, "python")
    check_stacks(tether)


def conda_settings():
    """How conda reaches conda-forge from this host."""
    names = ("SSL_CERT_FILE", "SSL_CERT_DIR", "https_proxy", "HTTPS_PROXY")
    return {name: os.environ[name] for name in names if name in os.environ}


@pytest.fixture
def conda(tether, host):
    """The ordinary user's micromamba. What it downloads is kept for the next run."""
    need(program := shutil.which("micromamba"), "micromamba")
    (cache := CACHE / "tether/nobody").mkdir(exist_ok=True)
    os.chown(cache, NOBODY, NOBODY)
    host.bind(cache, "/mnt/cache")
    tether.env |= conda_settings()
    tether.env |= {"XDG_CACHE_HOME": "/mnt/cache", "MAMBA_ROOT_PREFIX": "/mnt/cache/mamba"}
    return host.download(Path(program))


def test_the_conda_packages_give_the_command_and_the_client(tether, host, conda):
    channels = ["--override-channels", "-c", host.download(DIST / "conda"), "-c", "conda-forge"]
    host.log_in()
    prefix = tether.folder / "env"
    host.run(conda, "create", "-q", "-y", "-p", prefix, *channels, "python-tether")
    assert host.run(prefix / "bin/python", "-c", CLIENT) == "succeeded\n"
    tether.use_programs(prefix / "bin")
    check_training(tether)
    check_stacks(tether)


def test_pip_installs_the_client_from_a_git_url(tether, host):
    clone = host.clone()
    host.log_in()
    host.unpack_tarball()
    python = host.make_venv() / "python"
    offline = ["--no-index", "--no-build-isolation"]
    host.run(python, "-m", "pip", "install", *offline, f"git+file://{clone}")
    assert host.run(python, "-c", CLIENT) == "succeeded\n"


@pytest.mark.timeout(3600)
def test_a_clone_builds_with_conda_and_no_root(tether, host, conda):
    clone = host.clone()
    host.log_in()
    variables = {"TETHER_TOOLCHAIN": "conda", "PATH": f"{conda.parent}:/usr/bin:/bin"}
    variables |= {"CMAKE_BUILD_TYPE": "None", "CXXFLAGS": "-DNDEBUG"}  # Unoptimised, to be quick.
    if jobs := os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL"):
        variables["CMAKE_BUILD_PARALLEL_LEVEL"] = jobs
    host.run(clone / "dev", "build", env=variables, patience=3000)
    cmake = "/mnt/cache/tether/build/bin/cmake"
    assert "pip install" in host.run(cmake, "--install", clone / "build", "--prefix", "prefix")
    host.run("rm", "-r", clone)
    tether.use_programs(tether.folder / "prefix/bin")
    check_training(tether)
