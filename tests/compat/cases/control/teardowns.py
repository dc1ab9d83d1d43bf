"""Setups and teardowns."""

from words import *


@setup
def su(how="ok"):
    return _step.function(how)


def _td(how="ok"):
    return _step.function(how)


def td(how="ok"):
    return teardown(_td)(how)


@teardown(on_failure_fail_dagrun=True)
def td_loud(how="ok"):
    return _step.function(how)


with quick_dag("ctx"):
    s = su()
    with td(s):
        step("a") >> step("b", "error")
        step("c")
    with su() >> td():
        with su() >> td():
            step("d")
    s3 = su()
    t3 = td()
    w = step("w")
    with s3 >> t3 as scope:
        scope.add_task(w)
    with td().as_teardown(setups=[su(), su("error")]):
        step("f")
    with su() >> td():
        with TaskGroup("g"):
            step("x") >> step("y")
with quick_dag("quiet"):
    s = su()
    s >> step("w") >> td("error").as_teardown(setups=s)
with quick_dag("loud"):
    s = su()
    s >> step("w") >> td_loud("error")
with quick_dag("only"):
    su() >> td("error")
with quick_dag("skipped"):
    s = su("skip")
    t = td()
    s >> step("w") >> t
    s >> t
with quick_dag("indirect"):
    s = su("error")
    s >> step("w") >> step("w2", trigger_rule="all_done") >> td().as_teardown(setups=s)
with quick_dag("mapped"):
    s = su.expand(how=["ok", "error"])
    t = teardown(_td).expand(how=["ok"])
    s >> step("w") >> t
    s >> t
with quick_dag("grouped"):
    with TaskGroup("g") as g:
        s = su()
        s >> step("w") >> td("error").as_teardown(setups=s)
    g >> step("next")
