"""Trigger rules inside and after a mapped group."""

from words import *

with quick_dag("group_rules"):
    for r in sorted(rule.value for rule in TriggerRule if rule not in ("always", "all_done_setup_success")):

        @task_group(group_id=r)
        def g(v):
            _step.override(task_id="a")(v) >> step("b", trigger_rule=r)

        g.expand(v=step(r + "_in", ["ok", "error", "skip"])) >> step(r + "_out", trigger_rule=r)
