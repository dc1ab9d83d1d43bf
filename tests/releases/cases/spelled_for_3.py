"""What Airflow 3's releases keep in different modules, spelled for the newest."""

from datetime import timedelta

from airflow.sdk import (
    DAG,
    Asset,
    AssetOrTimeSchedule,
    BaseBranchOperator,
    BaseHook,
    CronDataIntervalTimetable,
    CronTriggerTimetable,
    DagRunState,
    DeltaDataIntervalTimetable,
    EventsTimetable,
    ParamsDict,
    SkipMixin,
    TriggerRule,
    WeightRule,
    conf,
    literal,
    macros,
    task,
    timezone,
)
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

START = timezone.datetime(2025, 1, 1)
SCHEDULES = [
    "@daily",
    CronTriggerTimetable(expression="0 6 * * *", timezone="Europe/Paris"),
    CronDataIntervalTimetable("0 6 * * *", timezone="UTC"),
    DeltaDataIntervalTimetable(timedelta(hours=5)),
    EventsTimetable([START]),
    AssetOrTimeSchedule(timetable=CronTriggerTimetable("@daily", timezone="UTC"), assets=[Asset("s3://lake/a")]),
]


class Choose(BaseBranchOperator):
    def choose_branch(self, context):
        return "use"


@task(trigger_rule=TriggerRule.ALL_DONE, weight_rule=WeightRule.ABSOLUTE)
def use(text):
    named = [BaseHook, ParamsDict, SkipMixin, AirflowFailException, AirflowSkipException]
    return [
        text,
        macros.ds_add("2025-01-01", 1),
        DagRunState.SUCCESS.value,
        conf.getint("core", "max_map_length"),
        len(named),
    ]


for number, schedule in enumerate(SCHEDULES):
    with DAG(f"spelled_{number}", schedule=schedule, start_date=START):
        Choose(task_id="choose") >> use(literal("{{ kept }}"))
