"""The import paths of Airflow 1.10, 2 and 3, and what flownb has for each. Only text: nothing is imported here."""

from typing import Any

#: Before an `airflow` path, this gives the module that answers for it here.
PREFIX = "flownb.compat."


def is_airflow(module: str) -> bool:
    return module == "airflow" or module.startswith("airflow.")


def our_path(path: Any) -> Any:
    """The dotted path that has here what an `airflow` path has on Airflow. Anything else is returned as it is."""
    return PREFIX + path if isinstance(path, str) and is_airflow(path) else path


def _spread(rows: dict[str, str]) -> dict[str, frozenset[str]]:
    return {
        f"airflow.{module}".rstrip("."): frozenset(names.split())
        for modules, names in rows.items()
        for module in modules.split(" ")
    }


def _standard(module: str, *older: str) -> str:
    """A module of the standard provider, with the paths that it had before."""
    return " ".join([f"providers.standard.{module}", module, *older])


_EDGES = "chain chain_linear cross_downstream"
_DECORATORS = "dag task task_group setup teardown"
_SENSOR_BASE = "BaseSensorOperator PokeReturnValue poke_mode_only"
_ASSETS = "Asset AssetAlias AssetAll AssetAny AssetWatcher Metadata Model"
_TRIGGER_TIMETABLES = "CronTriggerTimetable MultipleCronTriggerTimetable DeltaTriggerTimetable CronPartitionTimetable"
_INTERVAL_TIMETABLES = "CronDataIntervalTimetable DeltaDataIntervalTimetable"
_ASSET_TIMETABLES = "AssetOrTimeSchedule AssetTriggeredTimetable PartitionedAssetTimetable PartitionedAtRuntime"
_RETRY_POLICIES = "RetryPolicy ChainRetryPolicy ExceptionRetryPolicy RetryRule RetryAction RetryDecision"
_DEADLINES = "DeadlineAlert DeadlineReference AsyncCallback SyncCallback"
_PARTITIONS = """
    PartitionMapper AllowedKeyMapper ChainMapper FanOutMapper FixedKeyMapper IdentityMapper ProductMapper RollupMapper
    StartOfHourMapper StartOfDayMapper StartOfWeekMapper StartOfMonthMapper StartOfQuarterMapper StartOfYearMapper
    Window HourWindow DayWindow WeekWindow MonthWindow QuarterWindow YearWindow SegmentWindow MinimumCount WaitForAll
"""
_SDK = f"""
    DAG BaseOperator BaseBranchOperator BranchMixIn SkipMixin TaskGroup XComArg Label EdgeModifier Param ParamsDict
    Variable Connection BaseHook BaseNotifier BaseOperatorLink Context TriggerRule WeightRule TaskInstanceState
    DagRunState ObjectStoragePath EventsTimetable AssetAccessControl asset literal conf get_current_context
    get_parsing_context BaseAsyncOperator
    {_EDGES} {_DECORATORS} {_SENSOR_BASE} {_ASSETS} {_TRIGGER_TIMETABLES} {_INTERVAL_TIMETABLES}
    {_ASSET_TIMETABLES} {_RETRY_POLICIES} {_DEADLINES} {_PARTITIONS}
"""
_PYTHON = """
    PythonOperator BranchPythonOperator ShortCircuitOperator PythonVirtualenvOperator ExternalPythonOperator
    BranchPythonVirtualenvOperator BranchExternalPythonOperator get_current_context is_venv_installed
"""

#: The names that each module is known for.
PATHS = _spread(
    {
        "": "DAG Dataset Asset XComArg AirflowException conf",
        "sdk": _SDK,
        "providers.common.compat.sdk": _SDK,
        "decorators sdk.definitions.decorators": _DECORATORS,
        "decorators.task_group sdk.definitions.decorators.task_group": "task_group",
        "models": "DAG DagBag BaseOperator BaseOperatorLink Connection MappedOperator Param SkipMixin Variable",
        "models.dag sdk.definitions.dag": "DAG dag",
        "models.baseoperator sdk.bases.operator": f"BaseOperator BaseAsyncOperator BaseOperatorLink {_EDGES}",
        "models.baseoperatorlink sdk.bases.operatorlink": "BaseOperatorLink",
        "models.dagbag dag_processing.dagbag": "DagBag",
        "utils.dag_cycle_tester": "check_cycle",
        "models.mappedoperator sdk.definitions.mappedoperator": "MappedOperator",
        "models.param sdk.definitions.param": "Param ParamsDict DagParam",
        "models.variable sdk.definitions.variable": "Variable",
        "models.connection sdk.definitions.connection": "Connection",
        "models.xcom_arg sdk.definitions.xcom_arg": "XComArg PlainXComArg",
        "models.xcom utils.xcom": "XCOM_RETURN_KEY",
        "models.skipmixin sdk.bases.skipmixin providers.standard.utils.skipmixin": "SkipMixin",
        "utils.task_group sdk.definitions.taskgroup": "TaskGroup MappedTaskGroup",
        "utils.edgemodifier sdk.definitions.edges": "Label EdgeModifier",
        "utils.context sdk.definitions.context": "Context get_current_context get_parsing_context",
        "utils.dag_parsing_context": "get_parsing_context",
        "utils.template sdk.definitions.template": "literal",
        "utils.trigger_rule task.trigger_rule": "TriggerRule",
        "utils.weight_rule task.weight_rule": "WeightRule",
        "utils.state": "State TaskInstanceState DagRunState",
        "utils.types sdk.definitions._internal.types": "DagRunType NOTSET",
        "utils.dates": "days_ago cron_presets",
        "utils utils.decorators": "apply_defaults",
        "utils.helpers": f"{_EDGES} chunks merge_dicts as_flattened_list",
        "utils.operator_helpers": "context_to_airflow_vars determine_kwargs",
        "utils.file": "TemporaryDirectory",
        "utils.module_loading sdk.module_loading": "import_string",
        "utils.session utils.db": "provide_session NEW_SESSION",
        "utils.log.logging_mixin": "LoggingMixin",
        "utils.log.secrets_masker sdk.log sdk.execution_time.secrets_masker": "mask_secret",
        "hooks.base hooks.base_hook sdk.bases.hook": "BaseHook",
        "notifications.basenotifier sdk.bases.notifier": "BaseNotifier",
        "io.path sdk.io sdk.io.path": "ObjectStoragePath",
        "plugins_manager": "AirflowPlugin",
        "listeners": "hookimpl",
        "task.priority_strategy": "PriorityWeightStrategy",
        "models.dataset": "Dataset",
        "datasets": "Dataset DatasetAlias DatasetAll DatasetAny",
        "sdk.definitions.asset": f"{_ASSETS} AssetAccessControl",
        "sdk.definitions.asset.decorators": "asset",
        "datasets.metadata sdk.definitions.asset.metadata": "Metadata",
        "sdk.definitions.deadline sdk.definitions.callback": _DEADLINES,
        "partition_mappers.base partition_mappers.window": _PARTITIONS,
        "timetables.base": "Timetable DataInterval DagRunInfo TimeRestriction",
        "timetables.trigger sdk.definitions.timetables.trigger": _TRIGGER_TIMETABLES,
        "timetables.interval sdk.definitions.timetables.interval": _INTERVAL_TIMETABLES,
        "timetables.events sdk.definitions.timetables.events": "EventsTimetable",
        "timetables.simple sdk.definitions.timetables.simple": "NullTimetable OnceTimetable ContinuousTimetable",
        "timetables.assets sdk.definitions.timetables.assets": _ASSET_TIMETABLES,
        "timetables.datasets": "DatasetOrTimeSchedule",
        "operators": "BaseOperator BashOperator DummyOperator PythonOperator BranchPythonOperator ShortCircuitOperator",
        _standard("operators.bash", "operators.bash_operator"): "BashOperator",
        _standard("operators.python", "operators.python_operator"): _PYTHON,
        _standard("operators.empty"): "EmptyOperator",
        "operators.dummy operators.dummy_operator": "DummyOperator EmptyOperator",
        _standard("operators.branch", "operators.branch_operator sdk.bases.branch"): "BaseBranchOperator BranchMixIn",
        _standard("operators.datetime"): "BranchDateTimeOperator",
        _standard("operators.weekday"): "BranchDayOfWeekOperator",
        _standard("operators.latest_only", "operators.latest_only_operator"): "LatestOnlyOperator",
        _standard("operators.trigger_dagrun", "operators.dagrun_operator"): "TriggerDagRunOperator",
        "operators.subdag operators.subdag_operator": "SubDagOperator",
        "providers.papermill.operators.papermill operators.papermill_operator": "PapermillOperator",
        "sensors operators.sensors": "BaseSensorOperator ExternalTaskSensor TimeSensor TimeDeltaSensor",
        "sensors.base sensors.base_sensor_operator sdk.bases.sensor": _SENSOR_BASE,
        _standard("sensors.bash", "contrib.sensors.bash_sensor"): "BashSensor",
        _standard("sensors.python", "contrib.sensors.python_sensor"): "PythonSensor",
        _standard("sensors.filesystem", "contrib.sensors.file_sensor"): "FileSensor",
        _standard("sensors.weekday", "contrib.sensors.weekday_sensor"): "DayOfWeekSensor",
        _standard("sensors.date_time", "sensors.date_time_sensor"): "DateTimeSensor DateTimeSensorAsync",
        _standard("sensors.time_delta", "sensors.time_delta_sensor"): "TimeDeltaSensor TimeDeltaSensorAsync WaitSensor",
        _standard("sensors.external_task", "sensors.external_task_sensor"): "ExternalTaskSensor ExternalTaskMarker",
        "providers.standard.sensors.time sensors.time_sensor": "TimeSensor TimeSensorAsync",
        "providers.standard.sensors.asset": "DataIntervalEnd DataIntervalStart",
        _standard("utils.weekday", "contrib.utils.weekday"): "WeekDay",
        "triggers.base": "BaseTrigger BaseEventTrigger TriggerEvent",
        _standard("triggers.temporal"): "DateTimeTrigger TimeDeltaTrigger",
        _standard("triggers.file"): "FileTrigger",
    }
)

#: Where we keep each name. Those not listed are `flownb`'s own exports; `theirs=ours` is a name that differs.
_OUR_MODULES = {
    "model.tasks.operator": "LoggingMixin MappedOperator",
    "model.tasks.group": "MappedTaskGroup",
    "model.tasks.links": "EdgeModifier",
    "model.params": "ParamsDict DagParam NOTSET",
    "model.tasks.xcom_arg": "PlainXComArg XCOM_RETURN_KEY=RETURN_KEY",
    "model.states": "TaskInstanceState DagRunState DagRunType",
    "model.assets": """
        AssetAll AssetAny AssetWatcher Model DatasetAlias=AssetAlias DatasetAll=AssetAll DatasetAny=AssetAny
    """,
    "model.timetables.base": "TimeRestriction",
    "model.timetables.simple": "NullTimetable OnceTimetable ContinuousTimetable",
    "model.timetables.assets": "DatasetOrTimeSchedule AssetTriggeredTimetable",
    "model.timetables.ticks": "cron_presets=PRESETS",
    "operators.python": "DummyOperator=EmptyOperator",
    "operators.configuration": "conf",
    "providers.storage.path": "ObjectStoragePath",
    "compat.dagbag": "DagBag",
    "compat.helpers": """
        check_cycle
        Context days_ago apply_defaults chunks merge_dicts import_string is_venv_installed get_parsing_context
        as_flattened_list poke_mode_only context_to_airflow_vars determine_kwargs TemporaryDirectory BaseAsyncOperator
    """,
    "compat.placeholders": f"""
        SubDagOperator AirflowPlugin BaseOperatorLink PriorityWeightStrategy hookimpl provide_session
        NEW_SESSION CronPartitionTimetable PartitionedAssetTimetable PartitionedAtRuntime AssetAccessControl
        DataIntervalEnd DataIntervalStart {_RETRY_POLICIES} {_DEADLINES} {_PARTITIONS}
    """,
}
_LOCATIONS = {
    entry.partition("=")[0]: (f"flownb.{module}", entry.rpartition("=")[2])
    for module, entries in _OUR_MODULES.items()
    for entry in entries.split()
}

#: Modules whose every name is found in one of ours.
MIRRORS = {
    f"airflow.{module}": f"flownb.{ours}"
    for modules, ours in {
        "exceptions sdk.exceptions": "compat.exceptions",
        "utils.timezone sdk.timezone providers.common.compat.sdk.timezone": "compat.timezone",
        "macros sdk.macros sdk.execution_time.macros": "engine.templating.macros",
        "configuration sdk.configuration settings version": "compat.configuration",
        "providers.standard.version_compat providers.common.compat.version_compat": "compat.configuration",
    }.items()
    for module in modules.split()
}

#: The rest of `airflow.sdk`. With it we know all of that module, and can refuse a misspelt name when it is imported.
SDK_UNSUPPORTED = frozenset(
    {
        *("AssetAndTimeSchedule", "BaseDeadlineReference", "BaseXCom", "LoopDecision"),
        *("NEVER_EXPIRE", "ResumableJobMixin", "SecretCache", "TaskInstance", "deadline_reference", "lineage"),
        *("result", "api", "types", "serde"),
    }
)

NAMES = frozenset().union(*PATHS.values())
#: Every module above, and the packages that they are in.
MODULES = frozenset(path.rsplit(".", cut)[0] for path in (*PATHS, *MIRRORS) for cut in range(path.count(".") + 1))


def location(name: str) -> tuple[str, str]:
    """Our module and attribute for one of `NAMES`."""
    return _LOCATIONS.get(name, ("flownb", name))


def is_ours(origin: str) -> bool:
    """Whether a dotted name is Airflow's or flownb's."""
    return origin.partition(".")[0] in ("airflow", "flownb")


def meaning(path: str) -> str:
    """The same for all the paths that Airflow and flownb have for one thing."""
    return (
        f"airflow.{path.rpartition('.')[2]}"
        if is_ours(path) and ".providers." not in path.replace(".providers.standard", "")
        else path
    )
