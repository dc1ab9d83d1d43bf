"""Breaks the scheduling code in one small way at a time, and lists the changes that no test notices."""

import ast
import copy
import importlib.abc
import importlib.util
import os
import signal
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MODULES = [f"flownb.engine.scheduling.{name}" for name in ("trigger_rules", "nodes", "plan")]
TESTS = [
    "tests/engine/scheduling/test_trigger_rules.py",
    "tests/engine/scheduling/test_plan.py",
    "tests/compat/test_recorded.py::test_a_run_ends_as_on_airflow",
]
CASES = "rules or plan or (3- and (branching or mapp or group or teardowns or short_circuits or run_states))"
CPU_SECONDS = 30
OPERATORS = {
    ast.And: ast.Or,
    ast.Or: ast.And,
    ast.Add: ast.Sub,
    ast.Sub: ast.Add,
    ast.Eq: ast.NotEq,
    ast.NotEq: ast.Eq,
    ast.Is: ast.IsNot,
    ast.IsNot: ast.Is,
    ast.In: ast.NotIn,
    ast.NotIn: ast.In,
    ast.Lt: ast.LtE,
    ast.LtE: ast.Lt,
    ast.Gt: ast.GtE,
    ast.GtE: ast.Gt,
}
NAMES = {"RUN": ["SKIP"], "SKIP": ["FAIL"], "FAIL": ["SKIP"], "bad": ["failed", "upstream_failed"], "failed": ["bad"]}


def replacements(node):
    """Each way to get one node slightly wrong."""
    match node:
        case ast.BoolOp(op=op) | ast.BinOp(op=op) | ast.AugAssign(op=op) if type(op) in OPERATORS:
            yield changed(node, op=OPERATORS[type(op)]())
        case ast.Compare(ops=[op, *rest]):
            yield changed(node, ops=[OPERATORS[type(op)](), *rest])
        case ast.UnaryOp(op=ast.Not()):
            yield node.operand
        case ast.Name(ctx=ast.Load()):
            yield from (changed(node, id=name) for name in NAMES.get(node.id, ()))
        case ast.Attribute(ctx=ast.Load()):
            yield from (changed(node, attr=name) for name in NAMES.get(node.attr, ()))
        case ast.Expr(value=ast.Call()):
            yield ast.Pass()


def changed(node, **fields):
    new = copy.copy(node)
    vars(new).update(fields)
    return new


class Mutant(ast.NodeTransformer, importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Imports one module with one node replaced."""

    def __init__(self, module, tree, old, new):
        self.module, self.tree, self.old, self.new = module, tree, old, new

    def visit(self, node):
        return self.new if node is self.old else self.generic_visit(node)

    def find_spec(self, name, path, target=None):
        return importlib.util.spec_from_loader(name, self) if name == self.module else None

    def exec_module(self, module):
        exec(compile(ast.fix_missing_locations(self.visit(self.tree)), self.module, "exec"), vars(module))

    def tests_pass(self):
        if not (child := os.fork()):
            signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)  # Ends a mutant that loops for ever.
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            sys.meta_path.insert(0, self)
            os._exit(
                pytest.main(["-x", "--import-mode=importlib", "--timeout=60", "-p", "timeout", "-k", CASES, *TESTS])
            )
        return os.waitpid(child, 0)[1] == 0


def main(modules):
    os.chdir(ROOT)
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    for library in ("pandas", "pendulum", "jinja2", "_pytest.python"):
        importlib.import_module(library)
    assert Mutant(None, None, None, None).tests_pass(), "The tests fail before anything is changed."
    tried = survived = 0
    for module in modules:
        path = Path(*module.split(".")).with_suffix(".py")
        tree = ast.parse(path.read_text())
        for old, new in [(node, other) for node in ast.walk(tree) for other in replacements(node)]:
            tried += 1
            if Mutant(module, tree, old, new).tests_pass():
                survived += 1
                print(f"{path}:{old.lineno}: {ast.unparse(old)}  →  {ast.unparse(new)}", flush=True)
    print(f"The tests noticed {tried - survived} of {tried} changes.")


if __name__ == "__main__":
    main([module for module in MODULES if module.rpartition(".")[2] in sys.argv[1:]] or MODULES)
