import enum
import sys
import threading

import pytest

from flownb import DAG, Variable, task
from flownb.engine.task.capture import Output
from tests.executors.clusters import until


@pytest.mark.parametrize("executor", ["kernel", "subprocess"])
def test_a_secret_printed_in_flushed_pieces_is_masked(executor):
    Variable.set("db_password", "opensesame42")

    def spell():
        for letter in f"it is {Variable.get('db_password')}!":
            print(letter, end="", flush=True)
            print(end="", file=sys.stderr)

    with DAG("d") as dag:
        task(spell)()
    assert dag.run(executor=executor).log("spell") == "it is ***!"


def test_a_flood_arrives_whole_in_order_and_in_few_pieces():
    written = []
    output = Output(lambda text, stream: written.append((text, stream)), may_batch=True)
    for n in range(20_000):
        output.add(f"{n}\n", "out")
    until(lambda: written[-1][0].endswith("19999\n"))  # With no further text to push it.
    output.add("late\n", "err")
    output.close()
    assert "".join(text for text, _ in written) == "".join(f"{n}\n" for n in range(20_000)) + "late\n"
    assert written[-1][1] == "err" and len(written) < 5000


def test_no_line_of_several_threads_is_lost():
    written = []
    output = Output(lambda text, stream: written.append(text), may_batch=True)

    def talk(stream):
        for _ in range(3000):
            output.add("line\n", stream)

    threads = [threading.Thread(target=talk, args=[stream]) for stream in ("out", "out", "err")]
    [each.start() for each in threads], [each.join() for each in threads]
    output.close()
    assert "".join(written) == "line\n" * 9000


def test_a_text_enum_argument_arrives_as_jinja_renders_it():
    class Old(str, enum.Enum):  # noqa: UP042
        PROD = "prod"

    class New(enum.StrEnum):
        PROD = "prod"

    with DAG("d") as dag:
        task(lambda *given: [[type(each).__name__, each] for each in given], task_id="t")(Old.PROD, New.PROD)
    assert dag.run().output("t") == [["str", "Old.PROD"], ["str", "prod"]]
