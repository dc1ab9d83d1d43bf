"""Arguments and classes that providers had with Airflow 2.10 and have since dropped, without a class being renamed.

An upgrade takes a project to today's providers. An export keeps the user's own, and is left alone.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

from flownb.airflow_names import retired
from flownb.exporter.rewrite.base import Argument, Rewrite, keywords_of
from flownb.model.tasks.mapping import operator_class_of

_POD = r"KubernetesPodOperator|GKEStartPodOperator|EksPodOperator"
_DOCKER = r"Docker(Swarm)?Operator"
#: By a pattern of class names, each argument's new name. None if nothing takes just its place.
_ARGUMENTS: dict[str, dict[str, str | None]] = {
    _DOCKER: {"skip_exit_code": "skip_on_exit_code"},
    _POD: {"is_delete_operator_pod": "on_finish_action", "resources": "container_resources"},
    "EksPodOperator": dict.fromkeys(["pod_context", "pod_username"]),
    "GKEStartPodOperator": {"regional": None},
    "GKEDeleteClusterOperator": {"name": "cluster_name"},
    r"\w*(Google|GCS|BigQuery)\w*": {"delegate_to": None},
    "GCSToS3Operator": {"bucket": "gcs_bucket", "delimiter": None},
    "BatchOperator": {"overrides": "container_overrides"},
    "EmrContainerOperator": {"max_tries": "max_polling_attempts"},
    r"Emr\w+Operator": dict.fromkeys(["waiter_countdown", "waiter_check_interval_seconds"]),
    r"Ecs(Der|R)egisterTaskDefinitionOperator": dict.fromkeys(
        ["wait_for_completion", "waiter_delay", "waiter_max_attempts"]
    ),
    r"Rds\w+Operator": {"hook_params": None},
    "DynamoDBToS3Operator": {"aws_conn_id": "source_aws_conn_id"},
    "AzureBatchOperator": dict.fromkeys(["os_family", "os_version"]),
    "SlackAPIFileOperator": {"channel": "channels"},
    "SqlToSlackWebhookOperator": {"slack_conn_id": "slack_webhook_conn_id"},
    "SFTPOperator": {"ssh_hook": None},
}
#: The words that stand for True and for False.
_FLAGS = {"auto_remove": ("success", "never"), "is_delete_operator_pod": ("delete_pod", "keep_pod")}
_RESOURCE = re.compile(r"(request|limit)_(memory|cpu|ephemeral_storage)")
#: By a pattern of class names, what to use instead.
_REMOVED = {
    r"DataprocSubmit\w+JobOperator": "DataprocSubmitJobOperator",
    "DataprocScaleClusterOperator": "DataprocUpdateClusterOperator",
    r"(MLEngine|AutoML)\w+Operator": "an operator for Vertex AI",
    r"CloudDataCatalog\w+Operator": "an operator for Dataplex",
    r"GoogleAnalytics(?!Admin)\w+Operator": "an operator for Google Analytics Admin",
    "LifeSciencesRunPipelineOperator": "an operator for Cloud Batch",
    "BigQueryCreateExternalTableOperator": "BigQueryCreateTableOperator",
    "BigQueryPatchDatasetOperator": "BigQueryUpdateDatasetOperator",
    r"(GCSObjectExistence|BigQueryTableExistence\w*|WasbBlob)AsyncSensor": "the plain sensor, with deferrable=True",
    "SqlToSlackOperator": "SqlToSlackWebhookOperator",
}


def carry_provider_changes(rewrite: Rewrite) -> None:
    for path, site, _ in rewrite.sites:
        module, _dot, name = path.removesuffix(".partial").rpartition(".")
        if retired.is_provider_module(module):
            _call(rewrite, site, retired.successor(module, name).name)
    for node in rewrite.nodes(ast.ImportFrom):
        for alias in node.names if retired.is_provider_module(node.module or "") else ():
            name = retired.successor(node.module or "", alias.name).name
            for instead in (instead for pattern, instead in _REMOVED.items() if re.fullmatch(pattern, name)):
                rewrite.problem(alias, f"today's provider has no {name}. Use {instead}.")


@cache
def _changes(name: str) -> dict[str, str | None]:
    found = {
        old: new for pattern, names in _ARGUMENTS.items() if re.fullmatch(pattern, name) for old, new in names.items()
    }
    return found | ({"auto_remove": "auto_remove"} if re.fullmatch(_DOCKER, name) else {})


def _call(rewrite: Rewrite, site: ast.expr, name: str) -> None:
    given = keywords_of(site)
    for old, new in _changes(name).items():
        if old not in given:
            continue
        keyword, value = given[old], given[old].value
        if old in _FLAGS:
            if not isinstance(flag := getattr(rewrite.resolved(value), "value", None), bool):
                continue  # The check of the loaded tasks knows its value.
            yes, no = _FLAGS[old]
            literal = f'"{yes if flag else no}"' if isinstance(value, ast.Constant) else None
            rewrite.edits.replace(value, literal or f'"{yes}" if {rewrite.edits.source(value)} else "{no}"')
        elif old == "resources":
            if not (items := rewrite.items(value)) or not all(map(_RESOURCE.fullmatch, items)):
                continue
            rewrite.edits.replace(value, _requirements(rewrite, items))
        if new is None or (new != old and new in given):
            rewrite.problem(keyword, _advice(name, old))
        else:
            rewrite.edits.rename(keyword, new)


def _requirements(rewrite: Rewrite, items: Mapping[str, Argument]) -> str:
    """`{"limit_memory": …}` as Kubernetes spells it."""
    found: dict[str, list[str]] = {}
    for key, item in items.items():
        kind, _, resource = key.partition("_")
        found.setdefault(kind, []).append(f'"{resource.replace("_", "-")}": {rewrite.edits.edited_source(item.value)}')
    return "{" + ", ".join(f'"{kind}s": {{{", ".join(parts)}}}' for kind, parts in found.items()) + "}"


def _advice(name: str, old: str) -> str:
    new = _changes(name)[old]
    if old in _FLAGS:
        return '{} no longer takes {} as True or False. Give it {}="{}" or "{}".'.format(name, old, new, *_FLAGS[old])
    return f"today's {name} has no {old}. " + (f"Give it {new}." if new else "See its provider's changelog.")


def dropped_arguments(task: Any) -> Iterator[str]:
    """Advice for each that a loaded task still gets, as through a dict, `default_args` or a subclass."""
    state = vars(task)
    if not (provider := getattr(operator_class_of(task), "provider", None)):
        return
    name, given = retired.successor(*provider).name, state.get("given") or state.get("partial_kwargs") or {}
    flags = {old: value for old, value in state.get("_defaults", {}).items() if old in _FLAGS}
    for old, value in {"resources": state.get("resources"), **flags, **given}.items():
        if old == "resources":
            is_dropped = isinstance(value, Mapping) and not {"cpus", "ram", "disk", "gpus"}.issuperset(value)
        else:
            is_dropped = isinstance(value, bool) or old not in _FLAGS
        if is_dropped and old in _changes(name):
            yield _advice(name, old)
