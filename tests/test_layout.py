"""The shape of the source tree, beyond the layers that import-linter checks."""

import ast
import graphlib
import re
from pathlib import Path

import grimp

import flownb

SOURCE = Path(flownb.__file__).parent
PACKAGES = [init.parent for init in SOURCE.rglob("__init__.py")]


def test_no_modules_import_each_other_even_inside_functions():
    graph = grimp.build_graph("flownb", exclude_type_checking_imports=True, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) - {module} for module in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(imports)


def test_no_folder_has_more_than_twenty_files():
    sizes = {str(folder): sum(path.is_file() for path in folder.iterdir()) for folder in PACKAGES}
    assert {folder: size for folder, size in sizes.items() if size > 20} == {}


def test_each_package_says_where_to_start_reading():
    texts = {folder: ast.get_docstring(ast.parse((folder / "__init__.py").read_text())) or "" for folder in PACKAGES}
    assert [str(folder) for folder, text in texts.items() if not re.search(r"[Ss]tart\s(at|with)", text)] == []
