"""Each rule's verdict on its own, also while some upstream tasks have not ended."""

import pytest

from flownb.engine.scheduling.trigger_rules import FAIL, RULES, RUN, SKIP, Counts, after_setups, strictest
from flownb.model.states import State

STATES = {"s": State.SUCCESS, "k": SKIP, "f": State.FAILED, "u": FAIL, "?": None}
LETTERS = {RUN: "R", SKIP: "K", FAIL: "U", None: "."}
#: Upstream tasks that Succeeded, were sKipped, Failed, are Upstream_failed, or (?) have not started.
MIXES = "s k f u  sk sf su kf ku fu  ? s? k? f? u?"
#: For each mix: Runs, is sKipped, is Upstream_failed, or (.) waits.
VERDICTS = {
    "all_success": "RKUU KUUUUU ..KUU",
    "all_failed": "KKRR KKKKKR .KK..",
    "all_skipped": "KRKK KKKKKK .K.KK",
    "all_done": "RRRR RRRRRR .....",
    "all_done_setup_success": "RRRR RRRRRR .....",
    "all_done_min_one_success": "RKUU KRRKKU ..K..",
    "one_success": "RKUU RRRUUU .R...",
    "one_failed": "KKRR KRRRRR ...RR",
    "one_done": "RKRK RRRRKR .R.R.",
    "none_failed": "RRUU RUUUUU ...UU",
    "none_failed_min_one_success": "RKUU RUUUUU ...UU",
    "none_skipped": "RKRR KRRKKR ..K..",
    "always": "RRRR RRRRRR RRRRR",
}


def counts(mix):
    found = Counts(len(mix))
    for letter in mix:
        found.end(STATES[letter])
    return found


@pytest.mark.parametrize("rule", RULES)
def test_a_rule_gives_its_verdict_as_soon_as_it_is_certain(rule):
    assert "".join(LETTERS[RULES[rule](counts(mix))] for mix in MIXES.split()) == VERDICTS[rule].replace(" ", "")


def test_a_skip_waits_for_a_running_task_that_may_still_fail():
    assert RULES["all_success"](Counts(total=2, skipped=1, active=1)) is None


def test_a_teardown_runs_unless_none_of_its_setups_succeeded():
    assert [LETTERS[after_setups(counts(mix))] for mix in ("", "s", "sf", "kk", "kf", "u")] == list("RRRKUU")


def test_of_several_verdicts_a_failure_outranks_a_skip_and_that_a_wait():
    mixes = [[RUN, None, SKIP, FAIL], [RUN, None, SKIP], [RUN, None], [RUN]]
    assert list(map(strictest, mixes)) == [FAIL, SKIP, None, RUN]


def test_counts_add_up_field_by_field():
    assert Counts(1, 2, 3, 4, 5, 6) + Counts(10, 20, 30, 40, 50, 60) == Counts(11, 22, 33, 44, 55, 66)
