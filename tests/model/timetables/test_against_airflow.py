import json
import os
import random
import subprocess
from datetime import datetime, timedelta

import pytest

from tests import environments
from tests.model.timetables import first_runs

CRONS = [
    *("@hourly", "@daily", "@weekly", "@monthly", "@quarterly", "@yearly", "30 2 * * *", "15 * * * *", "0 2 * * 7"),
    *("*/30 * * * *", "20 */3 * * *", "0 9 * * MON-FRI", "0 0 L * *", "0 8 * * 2#1", "0 0 29 2 *", "0 0 * * * 30"),
    *("0 12 13 * FRI", "5 4 * jan,oct sun"),
]
DELTAS = [{"days": 1}, {"hours": 7}, {"minutes": 90}, {"weeks": 2}]
# A clock change in each zone, in UTC.
CHANGES = [
    ("UTC", "2024-02-29T00:00"),
    ("Asia/Kolkata", "2025-01-01T00:00"),
    ("Europe/Zurich", "2025-03-30T01:00"),
    ("Europe/Zurich", "2025-10-26T01:00"),
    ("America/New_York", "2025-03-09T07:00"),
    ("America/New_York", "2025-11-02T06:00"),
]


def cases(version):
    pick = random.Random(version)
    for _ in range(500):
        zone, change = pick.choice(CHANGES)
        change = datetime.fromisoformat(change + "Z")
        start = change - timedelta(minutes=pick.choice([90, 120, 147, 1440, 3000, 60_000]))
        # Airflow 2 has no merged crons, takes a month for 30 days, and loses an interval when two ticks coincide.
        newer = [{"months": 1}, "0,30 1-3 * * *", ["10 1 * * *", "40 */6 * * *"]] if version == 3 else []
        schedule = pick.choice(CRONS + DELTAS + newer)
        yield {
            "schedule": schedule,
            "kind": "trigger" if isinstance(schedule, list) else pick.choice(["trigger", "interval"]),
            "zone": zone,
            "start": None if version == 3 and pick.random() < 0.15 else start.isoformat(),
            "end": pick.choice([None, None, (change + timedelta(days=2)).isoformat()]),
            "now": (change + timedelta(minutes=pick.choice([-2000, -300, -183, 240, 1440, 5000]))).isoformat(),
            "catchup": pick.random() < 0.5,
        }


@pytest.mark.slow
@pytest.mark.parametrize("version", [2, 3])
def test_timetables_give_airflows_runs_and_manual_intervals(version, tmp_path):
    asked = list(cases(version))
    (tmp_path / "cases.json").write_text(json.dumps(asked))
    command = [environments.python(f"airflow{version}"), first_runs.__file__, "cases.json", "answers.json"]
    subprocess.run(command, check=True, env=os.environ | {"AIRFLOW_HOME": str(tmp_path / "airflow")})
    theirs = json.loads((tmp_path / "answers.json").read_text())
    clocks = dict.fromkeys(["trigger", "interval"], "flownb.model.dates.now")
    ours = [first_runs.answer(case, "flownb.model.timetables", clocks) for case in asked]
    assert [(case, here, there) for case, here, there in zip(asked, ours, theirs, strict=True) if here != there] == []
