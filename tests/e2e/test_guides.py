"""The commands in the guides work, and print what the guides show."""

import shutil

import pytest

from support import ROOT, need_tool
from support.guides import examples, missing_line, run_example

TRAINING = examples(ROOT / "docs/training.md")


@pytest.mark.parametrize("section", dict.fromkeys(example.section for example in TRAINING))
def test_the_training_guide(tether, section):
    tether.env["PATH"] = f"{tether.programs}:{need_tool('python').parent}:{tether.env['PATH']}"
    shutil.copy(ROOT / "config/examples/fit.py", tether.folder)
    for example in TRAINING:
        if example.section == section:
            run_example(tether, example, patience=300)


def test_the_development_guide(tether):
    for example in examples(ROOT / "docs/development.md"):
        run_example(tether, example)


def test_output_may_differ_from_a_guide_only_in_numbers_spaces_and_what_it_leaves_out():
    shown = "group 2: rank.1  at 0.5s\n…\nin f (a.py:7) …"
    assert missing_line(shown, "x\ngroup 14: rank.1 at 20s\ny\n in f (a.py:7) and more") is None
    assert missing_line(shown, "group 2: rank.2 at 0.5s") == "group 2: rank.1  at 0.5s"
    assert missing_line(shown, "group 2: rank.1 at 1s\nin f (a.py:8) x") == "in f (a.py:7) …"
    assert missing_line("a\nb", "b\na") == "b"
