"""Records what each statement of a notebook leaves behind, wherever it runs. It needs nothing of flownb.

Probes are added as code is compiled, so that flownb reads the notebook as it was written.
"""

import ast
import builtins
import hashlib
import json
import os
import re
import sys
import types

_DEFINITIONS = (ast.FunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom)
_printed = []


def key_of(statement):
    return None if isinstance(statement, _DEFINITIONS) else _digest(ast.dump(statement))


def probed(statements, keys, shown_as=""):
    """With a probe after each of the statements that has one of these keys. `shown_as` takes a cell's last value."""
    found = []
    for written in statements:
        statement = written
        match written:
            case ast.Expr(ast.Call(ast.Name("print"), [value], [])) if key_of(written) not in keys:
                statement = ast.Expr(value)  # As export writes a cell's last line.
            case ast.Assign([ast.Name(name)], value) if name == shown_as:
                statement = ast.Expr(value)
        if (key := key_of(statement)) not in keys:
            found += [written, _call("forget()", written)]
            continue
        names = sorted({node.id for node in ast.walk(statement) if isinstance(node, ast.Name)})
        probe = _call(f"record({key!r}, {names})", written)
        if isinstance(statement, ast.Expr):
            probe.value.args.append(statement.value)
        found += [probe] if isinstance(statement, ast.Expr) else [written, probe]
    return found


def _call(text, place):
    statement = ast.parse(f"__import__('probes').{text}").body[0]
    for node in ast.walk(statement):
        ast.copy_location(node, place)
    return statement


def in_task(statements, keys, shown_as):
    """A figure that another task left open in this process is none of this one's results."""
    return [_call("start()", statements[0]), *probed(statements, keys, shown_as)]


def start():
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


def forget():
    _printed.clear()


def record(key, names, shown=None):
    """Note the statement's value, what it printed, the variables that it names, and the figure that is being drawn."""
    frame = sys._getframe(1)
    variables = frame.f_globals | frame.f_locals
    seen = {name: _described(variables[name]) for name in names if name in variables}
    seen |= {"(value)": _described(shown), "(printed)": "".join(_printed), "(figure)": _figure()}
    _printed.clear()
    marks = {name: _digest(re.sub(r"0x[0-9a-f]{6,}", "", text)) for name, text in seen.items() if text}
    with open(os.environ["PROBES"], "a") as file:
        file.write(json.dumps([key, marks]) + "\n")
    return shown


def listen():
    """Have what the notebook prints count as a result."""

    def listening(*values, **options):
        if not sys._getframe(1).f_globals.get("__name__", "").startswith(("flownb.", "airflow.", "IPython.")):
            _printed.append(" ".join(map(str, values)) + "\n")

    builtins.print = listening


def _described(value, depth=0):
    library, name = type(value).__module__.partition(".")[0], type(value).__name__
    if value is None or isinstance(value, type | types.ModuleType | types.FunctionType | types.BuiltinFunctionType):
        return ""
    if library == "pandas" and name in ("DataFrame", "Series"):
        table = value if name == "DataFrame" else value.to_frame()
        parts = [table.index, table.columns, *(column for _, column in table.items())]
        return repr([name, *((str(part.dtype), _described(part.to_numpy())) for part in parts), repr(value)])
    if name == "ndarray":
        data = repr(value.tolist()) if value.dtype == object else hashlib.sha1(value.tobytes()).hexdigest()
        return f"{value.dtype} {value.shape} {data}"
    if type(value) in (list, tuple, dict) and depth < 4 and len(value) < 1000:
        return repr([name, *(_described(each, depth + 1) for each in (value.items() if name == "dict" else value))])
    if isinstance(value, set | frozenset):
        return repr(sorted(map(repr, value)))
    is_data = library in ("builtins", "numpy", "pandas", "datetime", "decimal", "collections", "polars")
    return repr(value) if is_data else name


def _figure():
    helpers = sys.modules.get("matplotlib._pylab_helpers")
    if not (manager := helpers and helpers.Gcf.get_active()):
        return ""
    return repr([(len(axes.get_children()), axes.dataLim.bounds) for axes in manager.canvas.figure.axes])


def _digest(text):
    return hashlib.sha1(text.encode(errors="replace")).hexdigest()[:12]
