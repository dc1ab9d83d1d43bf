"""Each trigger rule after each upstream state, and each pair of them."""

import itertools

from words import *

LEFT_OUT = {"always", "all_done_setup_success", "dummy", "none_failed_or_skipped"}

with quick_dag("trigger_rules"):
    first = {
        way: step(f"before_{way}", "error" if way == "cut_off" else "ok") for way in ("ok", "error", "skip", "cut_off")
    }
    ends = {way: before >> step(way, "ok" if way == "cut_off" else way) for way, before in first.items()}
    for size in (1, 2):
        for ways in itertools.combinations(ends, size):
            for rule in sorted({rule.value for rule in TriggerRule} - LEFT_OUT):
                [ends[way] for way in ways] >> step("-".join([rule, *ways]), trigger_rule=rule)
