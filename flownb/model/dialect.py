"""What differs between Airflow 2 and 3, in one table."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from typing import Literal, NamedTuple

from flownb.model.errors import FlownbError


class Dialect(NamedTuple):
    version: int
    #: A bare cron string or timedelta means a data interval, not a trigger time.
    data_intervals: bool
    catchup: bool
    default_schedule: timedelta | None
    context_keys: frozenset[str]
    #: Older names of arguments and trigger rules that are still understood.
    renamed: Mapping[str, str]
    #: An operator's unknown argument gives a warning, as in Airflow 1.10, not an error.
    warns_on_unknown_argument: bool
    #: `xcom_pull` leaves out missing values, honours `default`, and gives a mapped task's values as a sequence.
    query_style_pulls: bool
    #: A task that skips others still pushes its return value.
    pushes_after_skipping: bool
    #: XComs may hold NaN, infinity, lone surrogates and integers past 64 bits, but only keys that JSON can coerce.
    python_json: bool
    #: XComs, conf and a deferral's arguments are kept as PostgreSQL's JSONB: see `jsonb`.
    jsonb: bool
    #: A task reaches the server by URLs that hold its run's id and an XCom's key.
    keys_in_urls: bool
    #: `post_execute` runs after the push, and an overriding method is given the result.
    post_execute_sees_push: bool
    #: In `a >> group >> b`, `b` follows `a` if the group has no tasks.
    edges_pass_empty_groups: bool
    #: A teardown waits for every task between it and its setup, not only for its direct upstream.
    teardown_waits_for_scope: bool
    #: A task that is new to its DAG has no past to depend on, unless it says otherwise.
    ignores_first_past: bool
    #: The first run of a backfill has no past to depend on.
    backfill_ignores_past: bool
    #: The JSON Schema formats that only this version checks in a param.
    param_formats: tuple[str, ...]
    #: The logical date is also called `execution_date`: in arguments, `dag_run`, run ids and the environment.
    execution_date: bool
    #: `ti` and `dag_run` are database models, with the attributes of `ONLY_IN_2` and `get_task_instances`.
    database_models: bool
    #: A DAG has `schedule_interval`, and takes the other arguments that Airflow 3 removed.
    schedule_interval: bool
    #: Every run has a logical date, even one that assets or another DAG triggered.
    always_dated: bool
    #: Assets are datasets: their events are listed by URI, and all that are waiting start one run.
    datasets: bool
    #: A param's default must be JSON.
    json_params: bool
    #: `catchup=True` is refused without a `start_date`.
    catchup_needs_start_date: bool
    #: `max_active_tasks` counts the tasks of all a DAG's runs, not of each run.
    task_limit_spans_runs: bool
    #: `sys.exit(0)` in a task is a success.
    exit_0_succeeds: bool
    #: A Variable with no value raises `KeyError`.
    missing_variable_is_key_error: bool
    #: The connection `fs_default` exists without being defined.
    has_fs_default: bool
    #: `ExternalTaskSensor` pushes the ids of the runs that it found.
    pushes_external_run_ids: bool
    #: `LatestOnlyOperator` looks for the present in the next run's interval, not in this one's and the next.
    latest_only_by_next_run: bool
    #: A function in another Python can import from the DAG's folder.
    other_python_sees_dag_folder: bool
    #: Another Python is searched for Airflow even with `expect_airflow=False`.
    other_python_always_probed: bool
    #: `python_version` may be a number.
    numeric_python_version: bool
    #: A context parameter without a default may not come before an ordinary one.
    strict_parameter_order: bool
    #: Names that the context reserves but gives no value.
    valueless_context_keys: frozenset[str]
    #: The arguments of a DAG whose type is checked.
    dag_argument_types: Mapping[str, type]
    #: A DAG with a schedule is refused without a `start_date`.
    schedule_needs_start_date: bool
    #: The first parameter of `dag.test()` is `run_after`, not the logical date.
    test_takes_run_after: bool
    #: The release that flownb is checked against, which an upgraded project pins.
    release: str
    #: DAGs import from `airflow.sdk` and the standard provider.
    task_sdk: bool
    #: A task's `sla` and a DAG's `sla_miss_callback` take effect.
    slas: bool
    #: In a mapped group, `one_success`, `one_failed` and `one_done` look at every index at once.
    rules_span_mapped_group: bool
    #: The sections of its configuration that still answer to an earlier name, by that name.
    renamed_sections: Mapping[str, str]
    #: How it reads `.airflowignore`, unless it is configured otherwise.
    ignore_syntax: str
    #: Where its server has the REST API.
    rest_api: str
    #: The API takes a token that `/auth/token` gives for a login, and not the login itself.
    api_tokens: bool
    #: The API gives a log as JSON records.
    structured_logs: bool
    #: The API gives an XCom as it is displayed, with its dicts sorted, and not as it is stored.
    api_displays_xcoms: bool
    #: The server keeps the source that each run had.
    dag_versions: bool


class DialectChoice(NamedTuple):
    """What is known of a DAG's dialect where it is defined. `"open"` means that its spelling fits both."""

    asked: int | None = None
    spelled: int | Literal["open"] | None = None
    #: The project whose settings apply, if it is not the working directory's.
    root: Path | None = None

    @property
    def dialect(self) -> Dialect:
        """The dialect that was asked for, else the one spelled, else the default."""
        return DIALECTS.get(self.asked or self.spelled, DIALECTS[3])  # type: ignore[arg-type]


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_SHARED_KEYS = _names("""
    conn dag dag_run data_interval_end data_interval_start ds ds_nodash exception expanded_ti_count inlet_events inlets
    logical_date macros map_index_template outlet_events outlets params prev_data_interval_end_success
    prev_data_interval_start_success prev_end_date_success prev_start_date_success reason run_id task task_instance
    task_instance_key_str templates_dict test_mode ti try_number ts ts_nodash ts_nodash_with_tz var
""")

#: Airflow 3 leaves these out of the context of a run that has no logical date.
DATED_KEYS = _names("logical_date data_interval_start data_interval_end ds ds_nodash ts ts_nodash ts_nodash_with_tz")

DIALECTS = {
    2: Dialect(
        version=2,
        data_intervals=True,
        catchup=True,
        default_schedule=timedelta(days=1),
        context_keys=_SHARED_KEYS
        | _names("""
            conf execution_date next_ds next_ds_nodash next_execution_date prev_ds prev_ds_nodash prev_execution_date
            prev_execution_date_success tomorrow_ds tomorrow_ds_nodash triggering_dataset_events yesterday_ds
            yesterday_ds_nodash
        """),
        renamed={
            "schedule_interval": "schedule",
            "timetable": "schedule",
            "concurrency": "max_active_tasks",
            "fail_stop": "fail_fast",
            "task_concurrency": "max_active_tis_per_dag",
            "xcom_push": "do_xcom_push",
            "dummy": "always",
            "none_failed_or_skipped": "none_failed_min_one_success",
        },
        warns_on_unknown_argument=True,
        query_style_pulls=True,
        pushes_after_skipping=True,
        python_json=True,
        jsonb=False,
        keys_in_urls=False,
        post_execute_sees_push=True,
        edges_pass_empty_groups=False,
        teardown_waits_for_scope=False,
        ignores_first_past=True,
        backfill_ignores_past=False,
        param_formats=("date-time",),
        execution_date=True,
        database_models=True,
        schedule_interval=True,
        always_dated=True,
        datasets=True,
        json_params=False,
        catchup_needs_start_date=False,
        task_limit_spans_runs=True,
        exit_0_succeeds=True,
        missing_variable_is_key_error=True,
        has_fs_default=True,
        pushes_external_run_ids=False,
        latest_only_by_next_run=True,
        other_python_sees_dag_folder=False,
        other_python_always_probed=True,
        numeric_python_version=True,
        strict_parameter_order=True,
        valueless_context_keys=frozenset(),
        dag_argument_types={"tags": list, "catchup": bool, "description": str, "doc_md": str},
        schedule_needs_start_date=True,
        test_takes_run_after=False,
        release="2.11.2",
        task_sdk=False,
        slas=True,
        rules_span_mapped_group=True,
        renamed_sections={"kubernetes": "kubernetes_executor"},
        ignore_syntax="regexp",
        rest_api="/api/v1",
        api_tokens=False,
        structured_logs=False,
        api_displays_xcoms=True,
        dag_versions=False,
    ),
    3: Dialect(
        version=3,
        data_intervals=False,
        catchup=False,
        default_schedule=None,
        context_keys=_SHARED_KEYS
        | _names("partition_date partition_key task_reschedule_count triggering_asset_events"),
        renamed={},
        warns_on_unknown_argument=False,
        query_style_pulls=False,
        pushes_after_skipping=False,
        python_json=False,
        jsonb=True,
        keys_in_urls=True,
        post_execute_sees_push=False,
        edges_pass_empty_groups=True,
        teardown_waits_for_scope=True,
        ignores_first_past=False,
        backfill_ignores_past=True,
        param_formats=("duration",),
        execution_date=False,
        database_models=False,
        schedule_interval=False,
        always_dated=False,
        datasets=False,
        json_params=True,
        catchup_needs_start_date=True,
        task_limit_spans_runs=False,
        exit_0_succeeds=False,
        missing_variable_is_key_error=False,
        has_fs_default=False,
        pushes_external_run_ids=True,
        latest_only_by_next_run=False,
        other_python_sees_dag_folder=True,
        other_python_always_probed=False,
        numeric_python_version=False,
        strict_parameter_order=False,
        valueless_context_keys=_names("test_mode expanded_ti_count"),
        dag_argument_types={},
        schedule_needs_start_date=False,
        test_takes_run_after=True,
        release="3.4.1",
        task_sdk=True,
        slas=False,
        rules_span_mapped_group=False,
        renamed_sections={},
        ignore_syntax="glob",
        rest_api="/api/v2",
        api_tokens=True,
        structured_logs=True,
        api_displays_xcoms=False,
        dag_versions=True,
    ),
}


#: What `ti` and `dag_run` have only in Airflow 2, each with what serves in both.
ONLY_IN_2 = {
    "ti": {
        **dict.fromkeys(["execution_date", "logical_date"], "the context's logical_date"),
        **dict.fromkeys(["dag_run", "get_dagrun"], "the context's dag_run"),
        **dict.fromkeys(_names("pool pool_slots priority_weight operator_name task_display_name"), "that of ti.task"),
        "operator": "ti.task.task_type",
        "duration": "ti.start_date and ti.end_date",
        "current_state": "ti.state",
        "key": "ti.dag_id, ti.task_id, ti.run_id, ti.try_number and ti.map_index",
    },
    "dag_run": {
        **dict.fromkeys(["external_trigger", "is_backfill"], "dag_run.run_type"),
        "execution_date": "dag_run.logical_date",
        "get_state": "dag_run.state",
    },
}


def lacking_in_3(owner: str, name: str) -> str:
    """What to say to code that reads one of `ONLY_IN_2`."""
    return f"Airflow 3 has no {owner}.{name}. Use {ONLY_IN_2[owner][name]}, which Airflow 2 has too."


def dialect_for(version: object) -> Dialect:
    """The dialect of a version as users write it: 3, "2.11", 1.10."""
    major = {"1": 2, "2": 2, "3": 3}.get(str(version).strip().split(".")[0])
    if major is None:
        raise FlownbError(f"airflow={version!r} is not a version that flownb knows. Use 2 (also for 1.10) or 3.")
    return DIALECTS[major]
