import pytest

from flownb import DAG, Asset, AssetAlias, Metadata, asset, task

ORDERS = Asset("orders", "s3://shop/orders/")


def extras(inlet):
    with DAG("reader") as reader:
        task(lambda inlet_events: [event.extra for event in inlet_events[inlet]], task_id="read", inlets=[inlet])()
    return reader.run().output("read")


def test_only_a_real_success_updates_an_asset():
    with DAG("writer") as writer:

        @task(outlets=[ORDERS])
        def write(outlet_events, dag_run):
            outlet_events[ORDERS].extra = {"share": 1 / dag_run.conf["n"]}

        write()
    writer.run(conf={"n": 0})
    writer.run(conf={"n": 1}, mock={"write": None})
    writer.test_task("write", conf={"n": 1})
    writer.run(conf={"n": 2})
    assert extras(ORDERS) == extras(Asset.ref(name="orders")) == [{"share": 0.5}]


def test_yielded_metadata_reaches_an_alias_and_its_asset():
    alias = AssetAlias("outputs")
    with DAG("writer") as writer:

        @task(outlets=[alias])
        def write():
            yield Metadata(ORDERS, {"rows": 3}, alias=alias)
            return "done"

        write()
    assert writer.run().output("write") == "done"
    assert extras(alias) == extras(ORDERS) == [{"rows": 3}]


def test_an_extra_that_is_not_json_fails_the_task():
    with DAG("writer") as writer:
        task(lambda outlet_events: outlet_events[ORDERS].extra.update(x={1}), task_id="write", outlets=[ORDERS])()
    assert "must be JSON" in writer.run().get_task_instance("write").error


def test_the_asset_decorator_makes_a_dag_that_is_handed_its_inputs():
    @asset(schedule="@daily", uri="file:///data/raw.csv")
    def raw(self):
        return self.uri

    @asset(schedule=raw)
    def report(raw, context):
        return [raw.uri, context["inlet_events"][raw][-1].source_task_instance.xcom_pull()]

    raw.dag.run()
    assert report.dag.run().output("report") == ["file:///data/raw.csv"] * 2


def test_a_uri_is_filed_as_airflow_does():
    assert Asset(uri="postgres://me:pw@db/shop/orders/?b=2&a=1#x").uri == "postgres://db/shop/orders?a=1&b=2"
    with pytest.raises(ValueError, match="reserves"):
        Asset("airflow://x")
