"""Variables that code names only in text, for a library that looks them up among its caller's.

DuckDB does so for `select * from orders`, pandas for `df.query("n > @limit")`, and statsmodels for `"y ~ log(x)"`.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Collection
from dataclasses import dataclass, field

from flownb.fingerprint.bytecode import QUERY_VARIABLE

SQL, QUERY, FORMULA, CODE = "sql", "query", "formula", "code"
#: The libraries whose SQL may name a variable.
SQL_ON_VARIABLES = frozenset({"duckdb", "pandasql", "polars", "pysqldf"})

_KINDS_BY_CALL = {
    **dict.fromkeys(("sql", "execute", "executemany", "sqldf", "from_query", "table", "SQLContext"), (SQL,)),
    "query": (SQL, QUERY),
    "eval": (QUERY,),
    **dict.fromkeys(("ols", "wls", "gls", "glsar", "glm", "rlm", "gee", "logit", "probit", "mnlogit"), (FORMULA,)),
    **dict.fromkeys(("poisson", "negativebinomial", "quantreg", "mixedlm", "phreg", "feols"), (FORMULA,)),
    **dict.fromkeys(("from_formula", "dmatrix", "dmatrices", "model_matrix"), (FORMULA,)),
}
#: The names of the calls that may look variables up.
LOOKUP_CALLS = frozenset({*_KINDS_BY_CALL, "locals", "vars", "dir", "globals", "exec"})
_NAME = re.compile(r"(?<![\w.])[^\W\d]\w*")
_TABLE = r"""["']?[^\W\d]\w*["']?"""
_TABLES = re.compile(
    rf"(?i)\b(?:from|join|describe|summarize|(?:un)?pivot|using)[\s(]+({_TABLE}(?:(?:\s+as)?(?:\s+\w+)?\s*,\s*{_TABLE})*)"
)
_LONGEST = 100_000


@dataclass
class Text:
    """The string literals of some code, and the kinds of lookup that its calls make."""

    strings: set[str] = field(default_factory=set)
    lookups: set[str] = field(default_factory=set)

    def __or__(self, other: Text) -> Text:
        return Text(self.strings | other.strings, self.lookups | other.lookups)

    def note_call(self, call: ast.Call) -> bool:
        """Record the lookups that a call may make, and say whether there are any."""
        kinds = lookups_of(call)
        self.lookups.update(kinds)
        if FORMULA in kinds:  # One with no left side has no `~` to be known by.
            given = (getattr(argument, "value", None) for argument in call.args[:1])
            self.strings.update(f"~ {text}" for text in given if isinstance(text, str))
        return bool(kinds)

    def names(self, libraries: Collection[str] = SQL_ON_VARIABLES) -> set[str]:
        """The variables that may be looked up, if the notebook imports `libraries`. Most are not variables at all.

        >>> sorted(Text({"select * from orders o join rates using (day)"}, {SQL}).names())
        ['day', 'orders', 'rates']
        """
        found: set[str] = set()
        has_sql = SQL in self.lookups and not SQL_ON_VARIABLES.isdisjoint(libraries)
        # A table's name may be put into the statement from a list of names.
        is_pasted = has_sql and any(re.search(r"(?i)\b(from|join)\s+(\{\w*\}|%s|$)", text) for text in self.strings)
        for text in self.strings if self.lookups else ():
            if CODE in self.lookups or (FORMULA in self.lookups and "~" in text) or (is_pasted and text.isidentifier()):
                found.update(_NAME.findall(text))
            if QUERY in self.lookups:
                found.update(filter(None, QUERY_VARIABLE.findall(text)))
            for tables in _TABLES.findall(text[:_LONGEST]) if has_sql else ():
                found.update(table.split()[0].strip("\"'") for table in tables.split(","))
        return found


def lookups_of(call: ast.Call) -> tuple[str, ...]:
    """The kinds of text in which a call may look variables up."""
    match call.func:
        case ast.Name(id="eval") | ast.Attribute(ast.Name(id="pd" | "pandas"), "eval") if len(call.args) == 1:
            return (CODE,)
        case ast.Name(id="locals" | "vars" | "dir") if not call.args:
            return (CODE,)
        case ast.Name(id=name) | ast.Attribute(attr=name):
            has_formula = any(argument.arg == "formula" for argument in call.keywords)
            return (FORMULA,) if has_formula else _KINDS_BY_CALL.get(name, ())
    return ()
