"""The first runs of each case, through Airflow's public protocol. Runs on flownb, and as a script on real Airflow."""

import importlib
import json
import sys
from datetime import UTC, datetime, timedelta
from unittest import mock

import pendulum
from dateutil.relativedelta import relativedelta


def answer(case, package, clocks):
    base, interval, trigger = (importlib.import_module(f"{package}.{name}") for name in ("base", "interval", "trigger"))
    schedule, zone = case["schedule"], pendulum.timezone(case["zone"])
    if isinstance(schedule, str):
        kinds = {"trigger": trigger.CronTriggerTimetable, "interval": interval.CronDataIntervalTimetable}
        timetable = kinds[case["kind"]](schedule, timezone=zone)
    elif isinstance(schedule, list):
        timetable = trigger.MultipleCronTriggerTimetable(*schedule, timezone=zone)
    else:
        kinds = {"trigger": trigger.DeltaTriggerTimetable, "interval": interval.DeltaDataIntervalTimetable}
        timetable = kinds[case["kind"]]((relativedelta if "months" in schedule else timedelta)(**schedule))
    start, end, now = (case[key] and pendulum.parse(case[key]).in_timezone("UTC") for key in ("start", "end", "now"))
    rows, last = [list(timetable.infer_manual_data_interval(run_after=now))], None
    restriction = base.TimeRestriction(start, end, case["catchup"])
    for _ in range(6):
        clock = datetime.fromtimestamp(now.timestamp(), UTC)
        with mock.patch(clocks[case["kind"]], return_value=clock), mock.patch("time.time", now.timestamp):
            info = timetable.next_dagrun_info(last_automated_data_interval=last, restriction=restriction)
        if info is None:
            break
        last, now = info.data_interval, max(now, info.run_after)
        rows.append([info.run_after, *last])
    return [[datetime.fromtimestamp(moment.timestamp(), UTC).isoformat() for moment in row] for row in rows]


if __name__ == "__main__":
    utcnow = {kind: f"airflow.timetables.{kind}.utcnow" for kind in ("trigger", "interval")}
    with open(sys.argv[1]) as cases, open(sys.argv[2], "w") as out:
        json.dump([answer(case, "airflow.timetables", utcnow) for case in json.load(cases)], out)
