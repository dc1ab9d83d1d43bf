"""What a server does and `dag.test()` on SQLite does not: JSONB, the widths of columns, and keys in URLs."""

import enum
import threading
from decimal import Decimal

from words import *

VALUES = {
    "ranking": {"germany": 90, "france": 40, "uk": 3},
    "nested": [{"bb": {"z": 1, "a": 2}, "é": 0, "B": 0, "a": 0, "": 0, "zz": 0}],
    "in_tuple": ({"bb": 1, "a": 2},),
    "number_keys": {10: "a", 9: "b", 100: "c"},
    "dollar": {"price": 1, "$": 2},
    "floats": [1.0, 1e15, 9999999999999998.0, 1e16, -1e16, 1.2345678901234567e18, 1e19, 1e-7, 5e-324, -0.0],
    "huge_floats": [1.8e19, 1.9e19, -9e18, -1e19, 6.02e23, 1.5e300],
    "big_ints": [2**63, 2**64 - 1, -(2**63)],
    "huge_int": 2**64,
    "float": 1e16,
    "float_in_set": {1e16},
    "decimal": Decimal("1E+20"),
    "nul": "a\x00b",
    "nul_key": {"a\x00b": 1},
    "escaped_nul": "a\\u0000b",
}
KEYS = ["k" * 512, "k" * 513, "é" * 512, "a/b", "a?b", "a#b", "a%20b", "100%", "a b", "a/slice", "a/item/0", ".."]
KEYS += [".", "a/../b", "a/", "/a", "a//b", "a\nb", "a\x00b", "a\\b", "a+b&c=d;e", "%zz"]

with quick_dag("stored_values"):
    for name, value in VALUES.items():
        show(f"got_{name}", task(lambda name: VALUES[name], task_id=name)(name))
    show("numpy", task(lambda: [__import__("numpy").float64(1e17)], task_id="give_numpy")())
    echo.override(task_id="pairs").expand(value=step("to_map", VALUES["ranking"]))
    echo.override(task_id="literal_pairs").expand(value=VALUES["ranking"])
    show("gathered", echo.override(task_id="each").expand(value=[VALUES["ranking"], 1e16]))


@task
def push_and_pull(number, ti=None):
    ti.xcom_push(KEYS[number], 1)
    return ti.xcom_pull(task_ids=ti.task_id, key=KEYS[number])


with quick_dag("stored_keys"):
    for number in range(len(KEYS)):
        push_and_pull.override(task_id=f"key{number}")(number)


@task(map_index_template="{{ label }}")
def labelled(length):
    get_current_context()["label"] = "é" * length
    return length


with quick_dag("stored_labels"):
    labelled.expand(length=[250, 251])
    echo.override(task_id="undefined", map_index_template="{{ nothing }}").expand(value=[1])
    echo.override(task_id="unmapped", map_index_template="x" * 251)(1)


class Colour(str, enum.Enum):  # noqa: UP042
    RED = "red"


@task
def in_thread():
    found = []
    thread = threading.Thread(target=lambda: found.append(get_current_context()["ti"].task_id))
    thread.start()
    thread.join()
    return found


class Pushing(BaseOperator):
    def execute(self, context):
        self.xcom_push(context, "key", 1)


class Resumed(BaseOperator):
    def execute(self, context):
        kwargs = {"ranking": VALUES["ranking"], "big": 1e16}
        self.defer(trigger=TimeDeltaTrigger(timedelta(0)), method_name="done", kwargs=kwargs)

    def done(self, context, event, **kwargs):
        return repr(kwargs)


with quick_dag("stored_run_ids"):
    for number, run_id in enumerate(["a b", "a/b", "a..b", "x" * 250, "x" * 251, "scheduled__x", "é", "a_~:+-.1"]):
        date = START + timedelta(number)
        TriggerDagRunOperator(
            task_id=f"id{number}", trigger_dag_id="triggered", trigger_run_id=run_id, logical_date=date.isoformat()
        )
with quick_dag("triggered"):
    pass

with quick_dag("in_production", params={"ranking": VALUES["ranking"], "big": 1e16}):
    show("enum", Colour.RED)
    in_thread()
    Pushing(task_id="pushing")
    Resumed(task_id="resumed")
    probe("given", "c['params']", "run.conf")
    task(lambda: Variable.set("k" * 251, "1"), task_id="long_variable")()
