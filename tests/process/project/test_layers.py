"""A folder includes only folders of a lower layer. Sub-folders obey the same rule among themselves."""

import os
import re
from itertools import chain
from pathlib import Path

import pytest
from harness import ROOT

LAYERS = [
    ["shim/arch", "shim/base"],
    ["config", "shim/board", "shim/log", "shim/driver", "shim/include"],
    ["shim/contexts", "shim/launch"],
    ["shim/gate", "shim/streams", "shim/trace", "shim/ledger"],
    ["shim/graphs", "shim/admission"],
    ["shim/evict", "shim/allocate"],
    ["shim/spill"],
    ["shim/process"],
    ["shim/hooks"],
]
ALLOWED = {folder: list(chain(*LAYERS[:n])) for n, layer in enumerate(LAYERS) for folder in layer} | {
    "tools/cugate": LAYERS[0] + LAYERS[1],
    "tools/sim": [],
    "tools/rig": [],
    "tools/bench": ["tools/rig"],
    "examples": ["shim/include"],
}
# The parts of a folder, the lowest first. "." is its own files.
PARTS = {
    "shim/gate": ["policy", "pacing", "permit", "."],
    "shim/process": [".", "handlers"],
    "shim/include": ["cugate"],
}
SUFFIXES = {".c", ".cpp", ".cu", ".cuh", ".def", ".h", ".hpp", ".inc"}
INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)


def sources(root):
    files = (file for top in ("config", "shim", "tools", "examples") for file in (root / top).rglob("*"))
    return sorted(file for file in files if file.suffix in SUFFIXES)


def folder_of(root, file):
    return next((folder for folder in ALLOWED if file.is_relative_to(root / folder)), None)


def rank_in(root, folder, file):
    """Of the file's part, or None for a sub-folder that is not listed. Only the library's are ranked."""
    parts = PARTS.get(folder, ["."])
    part = str(file.parent.relative_to(root / folder)) if folder.startswith("shim/") else "."
    return parts.index(part) if part in parts else None


def may_include(root, file, header):
    folder = folder_of(root, file)
    if folder_of(root, header) != folder:
        return folder_of(root, header) in ALLOWED[folder]
    return (rank_in(root, folder, header) or 0) <= rank_in(root, folder, file)


def included(root, file):
    """The files of the tree that this one includes, however it spells them."""
    for name in INCLUDE.findall(file.read_text()):
        places = (Path(os.path.normpath(base / name)) for base in (file.parent, root, root / "shim/include"))
        yield from [place for place in places if place.is_relative_to(root) and place.is_file()][:1]


def violations(root):
    for file in sources(root):
        folder = folder_of(root, file)
        if folder is None or rank_in(root, folder, file) is None:
            yield f"{file.relative_to(root)} is in no layer"
            continue
        for header in included(root, file):
            if not may_include(root, file, header):
                yield f"{file.relative_to(root)} includes {header.relative_to(root)}"


def test_the_tree_keeps_its_layers():
    assert any(list(included(ROOT, file)) for file in sources(ROOT))
    assert list(violations(ROOT)) == []


@pytest.mark.parametrize(
    ("source", "spelling", "header"),
    [
        ("shim/gate/a.cpp", '"shim/evict/b.hpp"', "shim/evict/b.hpp"),
        ("shim/gate/a.cpp", '"../streams/b.hpp"', "shim/streams/b.hpp"),
        ("shim/gate/policy/a.cpp", '"shim/gate/pacing/b.hpp"', "shim/gate/pacing/b.hpp"),
        ("shim/gate/permit/a.cpp", '"shim/gate/b.hpp"', "shim/gate/b.hpp"),
        ("shim/allocate/a.cpp", '"shim/evict/b.hpp"', "shim/evict/b.hpp"),
        ("shim/board/a.hpp", "<config/b.hpp>", "config/b.hpp"),
        ("shim/hooks/a.cpp", '"tests/unit/b.hpp"', "tests/unit/b.hpp"),
        ("tools/cugate/live/a.cpp", '"shim/contexts/b.hpp"', "shim/contexts/b.hpp"),
        ("tools/sim/a.cpp", "<cugate/cugate.h>", "shim/include/cugate/cugate.h"),
        ("tools/bench/a.cu", '"shim/driver/b.hpp"', "shim/driver/b.hpp"),
    ],
)
def test_a_forbidden_include_is_found(tmp_path, source, spelling, header):
    for name, text in ((source, f"#include {spelling}\n"), (header, "")):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(violations(tmp_path)) == [f"{source} includes {header}"]


@pytest.mark.parametrize("folder", ["shim/new", "shim/gate/new"])
def test_a_new_folder_needs_a_layer(tmp_path, folder):
    (tmp_path / folder).mkdir(parents=True)
    (tmp_path / folder / "a.cpp").touch()
    assert list(violations(tmp_path)) == [f"{folder}/a.cpp is in no layer"]
