"""The Variables that a DAG's code names, from a server. Secrets stay there."""

from __future__ import annotations

import ast
from collections.abc import Collection
from typing import NamedTuple

from flownb.model.workflow import Workflow
from flownb.pull.client import Client, ServerError, path
from flownb.secrets import definition, masking
from flownb.source import needs
from flownb.source.program.program import Source


class Variables(NamedTuple):
    values: dict[str, str]
    #: Which were not pulled, and why.
    notes: list[str]


def fetch(client: Client, dag: Workflow, source: Source | None, also: Collection[str]) -> Variables:
    """`also` has the keys that the user named. The server's list is never read, since that holds every value."""
    tree = source.program().tree if source else ast.Module([], [])
    modules = needs.imports_of(tree, source.folders if source else []).trees.values()
    named = needs.named_in([tree, *modules], [dag], needs.template_files(dag).values())
    keys = sorted({*named.variables, *also})
    secret = [key for key in keys if definition.is_secret_name(key)]
    replies = dict(client.each(lambda key: _value(client, key), [key for key in keys if key not in secret]))

    values, lacking = {}, {"it looks like a secret": secret}
    for key, reply in sorted(replies.items()):
        if isinstance(reply, ServerError):
            why = "this user may not read it" if reply.status == 403 else "the server's database has no such Variable"
            lacking.setdefault(why, []).append(key)
        elif masking.holds_secret(key, reply) or "***" in reply:  # Airflow 3 hides a secret within a value so.
            secret.append(key)
        else:
            values[key] = reply
    notes = [
        f"The Variable {key} was not pulled, since {why}. Tasks read this project's."
        for why, names in lacking.items()
        for key in names
    ]
    if named.computed_variables and not also:
        notes.append(
            f"The key of `{named.computed_variables[0]}` is computed, so that Variable was not pulled. "
            'Name it: variables=["KEY"], or --variable KEY.'
        )
    return Variables(values, notes)


def _value(client: Client, key: str) -> str | ServerError:
    try:
        return str(client.get(path("variables", key))["value"] or "")
    except ServerError as error:
        if error.status not in (403, 404):
            raise
        return error
