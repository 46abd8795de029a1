"""The package keeps a shape that can be read."""

import graphlib
from pathlib import Path

import grimp

import nearkin


def test_no_import_cycles():
    graph = grimp.build_graph("nearkin", cache_dir=None)
    # The root only lists the public names, lazily.
    imports = {m: graph.find_modules_directly_imported_by(m) - {"nearkin"} for m in graph.modules}
    assert len([*graphlib.TopologicalSorter(imports).static_order()]) == len(imports)


def test_no_package_is_crowded():
    for init in Path(nearkin.__file__).parent.rglob("__init__.py"):
        assert len([*init.parent.glob("[!_]*.py")]) <= 16, init.parent
