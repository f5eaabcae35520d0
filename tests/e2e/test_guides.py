"""The commands in the README and the guides work, and print what those pages show."""

import re
import shutil

import pytest

from support import ROOT, need, need_tool
from support.guides import examples, missing_line, run_example

README = ROOT / "README.md"
DOCS = ROOT / "docs"
TRAINING = examples(DOCS / "training.md")

_INDEX = README.read_text().partition("### Guides")[2].partition("### Reference")[0]
GUIDES = re.findall(r"\(docs/(.*?)\)", _INDEX)
# Training needs PyTorch, and has a test of its own. The service needs root and a running systemd.
RUN_WHOLE = [page for page in GUIDES if page not in ("training.md", "service.md")]
# The other examples of these pages are patterns, with programs that the reader supplies.
OPEN_WITH_AN_EXAMPLE = [
    "commands.md",
    "durability.md",
    "group-files.md",
    "locks.md",
    "old-logs.md",
    "output.md",
    "root-cause.md",
    "stopping.md",
]


def copy_examples(tether):
    shutil.copytree(ROOT / "config/examples", tether.folder, dirs_exist_ok=True)


def test_the_readme(tether):
    tether.env["PATH"] += f":/usr/sbin:{need_tool('py-spy').parent}"
    for server in ("redis-server", "nginx"):
        need(shutil.which(server, path=tether.env["PATH"]), server)
    copy_examples(tether)
    for example in examples(README):
        run_example(tether, example)


@pytest.mark.parametrize("page", RUN_WHOLE)
def test_a_guide(tether, page):
    if page == "clusters.md":
        need(shutil.which("etcd", path=tether.env["PATH"]), "etcd")
        copy_examples(tether)
    found = examples(DOCS / page)
    assert found, f"{page} has no command that a test can run"
    for example in found:
        run_example(tether, example)


@pytest.mark.parametrize("section", dict.fromkeys(example.section for example in TRAINING))
def test_the_training_guide(tether, section):
    tether.env["PATH"] = f"{tether.programs}:{need_tool('python').parent}:{tether.env['PATH']}"
    shutil.copy(ROOT / "config/examples/fit.py", tether.folder)
    for example in TRAINING:
        if example.section == section:
            run_example(tether, example, patience=300)


@pytest.mark.parametrize("page", GUIDES)
def test_the_options_exist_also_in_commands_that_no_test_runs(tether, page):
    text = (DOCS / page).read_text().replace("\\\n", " ")
    for command, rest in re.findall(r"\btether (\w+(?: [a-z]+)?) (-[^`\n]*)", text):
        options = re.findall(r"(?<!\S)--[a-z][a-z-]+", f" {rest}".partition(" -- ")[0])
        usage = tether(*command.split(), "--help").out
        assert set(options) <= set(re.findall(r"--[a-z-]+", usage)), f"tether {command} {rest}"


@pytest.mark.parametrize("page", OPEN_WITH_AN_EXAMPLE)
def test_the_first_example_of_a_reference_page(tether, page):
    copy_examples(tether)
    run_example(tether, examples(DOCS / page)[0])


def test_the_commands_that_make_certificates_and_revoke_one(tether):
    for example in examples(DOCS / "remote.md"):
        run_example(tether, example)
    names = {"certificate": "daemon.pem", "key": "daemon.key"}
    names |= {"authority": "authority.pem", "revocations": "revoked.pem"}
    files = "".join(f'{key} = "{tether.folder / name}"\n' for key, name in names.items())
    tether.configure(f'[remote]\nlisten = "127.0.0.1:0"\n{files}')
    assert "is valid" in tether.spawn("tetherd", "--check").finish().out


def test_output_may_differ_from_a_guide_only_in_numbers_spaces_and_what_it_leaves_out():
    shown = "group 2: rank.1  at 0.5s\n…\nin f (a.py:7) …"
    assert missing_line(shown, "x\ngroup 14: rank.1 at 20s\ny\n in f (a.py:7) and more") is None
    assert missing_line(shown, "group 2: rank.2 at 0.5s") == "group 2: rank.1  at 0.5s"
    assert missing_line(shown, "group 2: rank.1 at 1s\nin f (a.py:8) x") == "in f (a.py:7) …"
    assert missing_line("a\nb", "b\na") == "b"
