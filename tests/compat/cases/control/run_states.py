"""How a run's state follows from its tasks."""

from words import *

with quick_dag("empty_dag"):
    pass
with quick_dag("all_skipped"):
    step("a", "skip") >> step("b")
with quick_dag("masked"):
    step("a", "error") >> step("b", trigger_rule="all_done")
with quick_dag("watcher") as d:
    step("a") >> step("b")
    list(d.tasks) >> step("w", "fatal", trigger_rule=TriggerRule.ONE_FAILED)
with quick_dag("dates"):
    step("future", start_date=datetime(2030, 1, 1)) >> step("after_future")
    step("ended", end_date=datetime(2025, 2, 1))
    step("past", depends_on_past=True, wait_for_downstream=True)
with quick_dag("roots"):
    for r in "all_failed one_failed one_success all_skipped none_failed_min_one_success one_done".split():
        step(r, trigger_rule=r)
with quick_dag("fast", **{"fail_fast" if VERSION == 3 else "fail_stop": True}):
    s = step("s").as_setup()
    s >> step("a", "error") >> step("b") >> step("t").as_teardown(setups=s)
