"""Each rule of tools/layers.py, on a tiny source tree that breaks it."""

from pathlib import Path

import pytest

import layers

ANYTHING = '[may_use]\n"*" = ["*"]\n'


def problems(files, table=ANYTHING):
    return list(layers.problems({Path(name): text for name, text in files.items()}, table))


@pytest.mark.parametrize("header", ['"daemon/b/b.h"', "<daemon/b/b.h>", '"../b/b.h"'])
def test_an_include_needs_a_line_in_the_table_and_the_error_gives_it(header):
    files = {"daemon/a/a.cc": f"#include <string>\n#include {header}", "daemon/b/b.h": ""}
    (problem,) = problems(files, "[may_use]")
    assert problem.startswith("daemon/a may not use daemon/b:\n  daemon/a/a.cc includes ")
    line = problem.splitlines()[-1]
    assert line == '  "daemon/a" = ["daemon/b"]'
    assert problems(files, f"[may_use]\n{line}") == []


def test_a_generated_header_belongs_to_the_folder_of_its_proto_file():
    files = {"server/a.cc": '#include "tether/v1/s.grpc.pb.h"', "proto/tether/v1/s.proto": ""}
    assert problems(files, "")[0].startswith("server may not use proto/tether/v1:")


def test_folders_may_not_form_a_cycle_even_if_their_files_do_not():
    files = {
        "daemon/a/top.h": '#include "daemon/b/b.h"',
        "daemon/b/b.h": '#include "daemon/c/c.h"',
        "daemon/c/c.h": '#include "daemon/a/bottom.h"',
        "daemon/a/bottom.h": "",
    }
    (problem,) = problems(files)
    assert problem.startswith("folders form a cycle:")
    assert "daemon/c/c.h includes daemon/a/bottom.h" in problem


@pytest.mark.parametrize(
    ("file", "header"),
    [("daemon/d.cc", "tether/c.h"), ("server/s.cc", "tether/c.h"), ("client/c.cc", "daemon/d.h")],
)
def test_no_table_lets_the_client_and_the_daemon_include_each_other(file, header):
    files = {"client/include/tether/c.h": "", "daemon/d.h": "", file: f'#include "{header}"'}
    assert problems(files) == [
        f"{file} includes {header}, but client and daemon must include nothing of each other"
    ]


@pytest.mark.parametrize(
    "text",
    [
        "from ..a import A",
        "from .. import a",
        "from .. import A",
        "import pkg.a",
        "def f():\n    from pkg.a import A",
        "if TYPE_CHECKING:\n    from ..a import A",
    ],
)
def test_python_modules_may_not_form_a_cycle(text):
    files = {
        "client/pkg/__init__.py": "from .a import A",
        "client/pkg/a.py": "import os\nfrom .sub import b",
        "client/pkg/sub/__init__.py": "",
        "client/pkg/sub/b.py": "",
    }
    assert problems(files) == []
    (problem,) = problems(files | {"client/pkg/sub/b.py": text})
    assert problem.startswith("Python modules form a cycle:")
    assert "client/pkg/a.py imports client/pkg/sub/b.py" in problem


def test_a_folder_has_at_most_sixteen_modules_unless_the_table_says_otherwise():
    files = {f"common/m{number}{suffix}": "" for number in range(16) for suffix in (".h", ".cc")}
    assert problems(files) == []
    (problem,) = problems(files | {"common/more.h": ""})
    assert problem.startswith("common has 17 modules, and may have 16.")
    exception = f"[most_modules]\n{problem.splitlines()[-1]}"
    assert problems(files | {"common/more.h": ""}, exception) == []
    assert "needs no exception" in problems(files, exception)[0]


def test_the_table_may_not_name_a_folder_that_is_gone():
    (problem,) = problems({"common/a.h": ""}, '[may_use]\ncommon = ["common/gone"]')
    assert problem.startswith('remove "common/gone" from [may_use]')


def test_a_header_in_the_table_does_not_open_the_rest_of_its_folder():
    table = '[may_use]\n"daemon/a" = ["daemon/b/b.h"]'
    files = {"daemon/a/a.cc": '#include "daemon/b/b.h"', "daemon/b/b.h": "", "daemon/b/own.h": ""}
    assert problems(files, table) == []
    (problem,) = problems(files | {"daemon/a/a.cc": '#include "daemon/b/own.h"'}, table)
    assert "daemon/a/a.cc includes daemon/b/own.h" in problem
