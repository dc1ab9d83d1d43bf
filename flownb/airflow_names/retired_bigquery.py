"""The arguments of BigQuery's retired operators, as the REST resources that their successors take."""

import re
from typing import Any

from flownb.model.errors import Unsupported

_TABLE_FIELDS = {
    "time_partitioning": "timePartitioning",
    "labels": "labels",
    "view": "view",
    "materialized_view": "materializedView",
    "encryption_configuration": "encryptionConfiguration",
}
_QUERY_FIELDS = {
    "sql": "query",
    "use_legacy_sql": "useLegacySql",
    "write_disposition": "writeDisposition",
    "create_disposition": "createDisposition",
    "allow_large_results": "allowLargeResults",
    "flatten_results": "flattenResults",
    "udf_config": "userDefinedFunctionResources",
    "maximum_billing_tier": "maximumBillingTier",
    "maximum_bytes_billed": "maximumBytesBilled",
    "schema_update_options": "schemaUpdateOptions",
    "query_params": "queryParameters",
    "priority": "priority",
    "time_partitioning": "timePartitioning",
    "range_partitioning": "rangePartitioning",
    "encryption_configuration": "destinationEncryptionConfiguration",
}
TABLE_ARGUMENTS = (*_TABLE_FIELDS, "cluster_fields", "schema_fields", "exists_ok")
QUERY_ARGUMENTS = (*_QUERY_FIELDS, "cluster_fields", "destination_dataset_table", "api_resource_configs", "labels")
#: One part of `project.dataset.table`. A dot or a colon inside {{ }} does not end it.
_NAME_PART = re.compile(r"(?:\{\{.*?\}\}|[^.:])+")


def create_table(given: dict[str, Any]) -> dict[str, Any]:
    """From `BigQueryCreateEmptyTableOperator` to `BigQueryCreateTableOperator`."""
    resource = _take(given, _TABLE_FIELDS)
    if fields := given.pop("schema_fields", None):
        resource["schema"] = {"fields": fields}
    if (exists_ok := given.pop("exists_ok", None)) is not None:
        given["if_exists"] = "ignore" if exists_ok else "log"
    return {**given, "table_resource": given.get("table_resource") or resource}


def execute_query(given: dict[str, Any]) -> dict[str, Any]:
    """From `BigQueryExecuteQueryOperator` to `BigQueryInsertJobOperator`."""
    query = {"useLegacySql": True, **_take(given, _QUERY_FIELDS)}
    if isinstance(query.get("query"), list | tuple):
        raise Unsupported("BigQueryInsertJobOperator runs one query, not a list. Join the statements with semicolons.")
    if destination := given.pop("destination_dataset_table", None):
        parts = _NAME_PART.findall(destination) if isinstance(destination, str) else []
        if len(parts) != 3:
            raise Unsupported(
                "BigQueryInsertJobOperator needs destination_dataset_table written out as project.dataset.table."
            )
        query["destinationTable"] = dict(zip(("projectId", "datasetId", "tableId"), parts, strict=True))
    else:
        query.pop("writeDisposition", None)
        query.pop("createDisposition", None)
    configuration = dict(given.pop("api_resource_configs", None) or {})
    configuration["query"] = {**query, **configuration.get("query", {})}
    if labels := given.pop("labels", None):
        configuration["labels"] = labels
    return {**given, "configuration": configuration}


def _take(given: dict[str, Any], fields: dict[str, str]) -> dict[str, Any]:
    taken = {field: given.pop(name, None) for name, field in fields.items()}
    if cluster_fields := given.pop("cluster_fields", None):
        taken["clustering"] = {"fields": cluster_fields}
    return {field: value for field, value in taken.items() if value is not None}
