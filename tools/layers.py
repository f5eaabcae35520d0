"""Checks the layout of the source against tools/layers.toml, which lists the rules."""

import ast
import graphlib
import itertools
import os
import re
import sys
import tomllib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path

TABLE = "tools/layers.toml"
MOST_MODULES = 16
# The top folders that are checked. A file on one side includes nothing of the other side.
SIDES = {"client": "client", "daemon": "daemon", "server": "daemon", "common": None, "proto": None}
INCLUDE_PATH = (".", "client/include", "proto")
INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<]([^">]+)[">]', re.MULTILINE)

# The text of each file, by its path from the repository's root.
Sources = Mapping[Path, str]
# For each user, what it uses, with a sentence that says where it first does.
Graph = dict[str, dict[str, str]]


def include_graph(sources: Sources) -> Graph:
    """For each folder, the files of other folders that it includes. System headers are left out."""
    graph: Graph = defaultdict(dict)
    for file, text in sources.items():
        for name in INCLUDE.findall(text) if file.suffix in (".cc", ".h") else ():
            source = re.sub(r"(\.grpc)?\.pb\.h$", ".proto", name)
            folders = (str(file.parent), *INCLUDE_PATH)
            paths = (Path(os.path.normpath(f"{folder}/{source}")) for folder in folders)
            found = next((path for path in paths if path in sources), file)
            if found.parent != file.parent:
                graph[str(file.parent)].setdefault(str(found), f"{file} includes {name}")
    return graph


def between_folders(includes: Graph) -> Graph:
    return {
        folder: {os.path.dirname(used): where for used, where in uses.items()}
        for folder, uses in includes.items()
    }


def imported_paths(file: Path, tree: ast.AST, top: Path) -> Iterator[tuple[Path, str]]:
    """For each import at any depth: the module's path without a suffix, and the name taken."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((top.joinpath(*alias.name.split(".")), "") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = file.parents[node.level - 1] if node.level else top
            module = base.joinpath(*(node.module or "").split("."))
            yield from ((module, alias.name) for alias in node.names)


def import_graph(sources: Sources) -> Graph:
    """Which Python modules import which others, also inside functions and `if` blocks."""
    graph: Graph = defaultdict(dict)
    for file in (file for file in sources if file.suffix == ".py"):
        top = next(folder for folder in file.parents if folder / "__init__.py" not in sources)
        for module, name in imported_paths(file, ast.parse(sources[file], file), top):
            # In `from a import b`, b is either a module or something that a defines.
            ends = (".py", "/__init__.py")
            paths = (Path(f"{stem}{end}") for stem in (module / name, module) for end in ends)
            if (found := next((path for path in paths if path in sources), file)) != file:
                graph[str(file)][str(found)] = f"{file} imports {found}"
    return graph


def find_cycle(what: str, graph: Graph) -> Iterator[str]:
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        used_first = error.args[1]
        steps = [graph[user][used] for used, user in itertools.pairwise(used_first)]
        yield "\n  ".join([f"{what} form a cycle:", *reversed(steps)])


def check_includes(graph: Graph, may_use: Mapping[str, list[str]]) -> Iterator[str]:
    for folder, uses in sorted(graph.items()):
        allowed = [used for row in may_use if fnmatchcase(folder, row) for used in may_use[row]]
        missing: dict[str, str] = {}
        for header, where in sorted(uses.items()):
            used = os.path.dirname(header)
            if {SIDES[name.split("/")[0]] for name in (folder, used)} == {"client", "daemon"}:
                yield f"{where}, but client and daemon must include nothing of each other"
            elif header not in allowed and not any(fnmatchcase(used, name) for name in allowed):
                missing.setdefault(used, where)
        if missing:
            row = ", ".join(f'"{used}"' for used in [*may_use.get(folder, []), *missing])
            lines = [f"{folder} may not use {', '.join(missing)}:", *missing.values()]
            lines += [f"If it should, give it this line under [may_use] in {TABLE}:"]
            yield "\n  ".join([*lines, f'"{folder}" = [{row}]'])


def check_sizes(sizes: Mapping[str, int], exceptions: Mapping[str, int]) -> Iterator[str]:
    for folder, size in sorted(sizes.items()):
        if size > (limit := exceptions.get(folder, MOST_MODULES)):
            yield (
                f"{folder} has {size} modules, and may have {limit}. Split it, or give it this "
                f'line under [most_modules] in {TABLE}:\n  "{folder}" = {size}'
            )
    for folder in exceptions:
        if sizes.get(folder, 0) <= MOST_MODULES:
            yield f'remove "{folder}" from [most_modules] in {TABLE}: it needs no exception'


def problems(sources: Sources, table_text: str) -> Iterator[str]:
    table = tomllib.loads(table_text)
    may_use = table.get("may_use", {})
    modules: dict[str, set[str]] = defaultdict(set)
    for file in sources:
        modules[str(file.parent)].add(file.stem)
    sizes = {folder: len(names - {"__init__"}) for folder, names in modules.items()}

    includes = include_graph(sources)
    yield from check_includes(includes, may_use)
    yield from find_cycle("folders", between_folders(includes))
    yield from find_cycle("Python modules", import_graph(sources))
    yield from check_sizes(sizes, table.get("most_modules", {}))
    for name in sorted({*may_use, *(used for row in may_use.values() for used in row)}):
        if Path(name) not in sources and not any(fnmatchcase(folder, name) for folder in modules):
            yield f'remove "{name}" from [may_use] in {TABLE}: no such folder has sources'


def check(root: Path, files: list[Path]) -> bool:
    """Prints each problem, and returns whether there is none. `files` are all of the project's."""
    sources = {
        path: (root / path).read_text()
        for path in (file.relative_to(root) for file in files)
        if path.parts[0] in SIDES and path.suffix in (".cc", ".h", ".proto", ".py")
    }
    found = list(problems(sources, (root / TABLE).read_text()))
    for problem in found:
        print(f"layers: {problem}", flush=True)
    return not found


if __name__ == "__main__":
    repository = Path(__file__).resolve().parent.parent
    every_file = sorted(file for top in SIDES for file in (repository / top).rglob("*"))
    sys.exit(0 if check(repository, every_file) else 1)
