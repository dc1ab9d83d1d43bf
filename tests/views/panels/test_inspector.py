import re
from datetime import UTC

import pytest

from flownb import DAG, task
from flownb.views.panels.inspector import InspectedTask, Inspector
from flownb.views.state import logs
from flownb.views.state.status import status_of
from flownb.views.state.task_description import TaskDescription


def logged(text):
    with DAG("talkative") as dag:
        task(lambda: print(text, end=""), task_id="talk")()
    run = dag.run()
    return run.record, run.records()[0]


@pytest.mark.parametrize("text", ["".join(f"line {n} é\n" for n in range(9000)), "é€" * 30_000], ids=["lines", "one"])
def test_the_parts_of_a_log_join_up(text):
    record = logged(text)[1]
    size = logs.read_part(record).size
    parts = [logs.read_part(record, start).text for start in range(0, size - logs.PART, logs.PART)]
    assert len(parts) > 3 and text.startswith("".join(parts))
    end = logs.read_part(record).text
    assert text.endswith(end) and len("".join(parts)) + len(end) >= len(text)


def test_earlier_leads_from_the_end_of_a_log_to_every_line():
    run, record = logged("".join(f"line {n}\n" for n in range(9000)))
    shown = InspectedTask(TaskDescription(), UTC, status_of({"success": 1}), run, {-1: record})
    inspector, seen = Inspector("talk", "Log"), set()
    assert "line 8999" in inspector.body(shown) and "data-tail" in inspector.body(shown)
    while True:
        seen.update(re.findall(r"line (\d+)", body := inspector.body(shown)))
        if inspector.log_start == 0:
            break
        inspector.log_start = int(re.search(r'data-start="(\d+)" data-same="earlier"', body)[1])
    assert len(seen) == 9000
