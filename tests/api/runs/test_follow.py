import pytest

from flownb import DAG, Asset, EmptyOperator, task
from flownb.model.errors import FlownbError


def producer(dag_id, asset, schedule=None):
    with DAG(dag_id, schedule=schedule) as dag:
        EmptyOperator(task_id="t", outlets=[asset])
    return dag


def test_consumers_run_in_turn_with_their_events():
    raw, clean = Asset("s3://turn/raw"), Asset("s3://turn/clean")
    first, _second = producer("first", raw), producer("second", clean, [raw])
    with DAG("third", schedule=[clean]) as _third:
        task(lambda triggering_asset_events: triggering_asset_events[clean][0].source_dag_id, task_id="t")()
    assert first.run().followed == []
    second, third = first.run(follow=True).followed
    assert (second.dag_id, second.run_type, third.output("t")) == ("second", "asset_triggered", "second")


def test_a_dag_that_waits_for_two_assets_runs_once_both_are_updated():
    a, b = Asset("s3://both/a"), Asset("s3://both/b")
    one, other, _both = producer("one", a), producer("other", b), producer("both", Asset("done"), [a, b])
    assert "Nothing followed" in one.run(follow=True).notes[-1]
    assert [run.dag_id for run in other.run(follow=True).followed] == ["both"]
    assert other.run(follow=True).followed == []


def test_what_follows_a_rehearsal_is_one_and_its_failure_counts():
    raw = Asset("s3://fails/raw")
    first = producer("first", raw)
    with DAG("second", schedule=[raw]) as _second:
        task(lambda: 1 / 0, task_id="t")()
    run = first.run(follow=True, connections={"warehouse": "dev"})
    assert (run.state, run.failed, run.followed[0].is_rehearsal) == ("success", True, True)
    with pytest.raises(FlownbError, match="neither background"):
        first.run(follow=True, background=True)
