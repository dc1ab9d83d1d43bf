"""Pulling a run of 1,000 task instances, beside the same requests made one after another."""

import os
import tempfile
from unittest import mock

import flownb
from benchmarks import measure
from flownb.pull import client
from tests.pull import revenue
from tests.pull.stand_in import TOKEN, StandIn

#: What one request takes on a nearby server.
SECONDS = 0.01


def main():
    with tempfile.TemporaryDirectory() as folder, StandIn() as server:
        os.environ.update(FLOWNB_HOME=f"{folder}/home", FLOWNB_AIRFLOW_TOKEN=TOKEN)
        server.delay = SECONDS
        for index in range(3, 997):
            server.add("convert", float(index), map_index=index)
        dag = flownb.load(revenue.write(3, folder))["revenue"]

        def pull(at_once):
            with mock.patch.object(client, "AT_ONCE", at_once):
                return measure.seconds(lambda: dag.pull(server.url))

        contenders = {"flownb": lambda: pull(client.AT_ONCE), "one request after another": lambda: pull(1)}
        measure.report("A run of 1,000 task instances, at 10 ms a request", measure.interleaved(contenders, 3, 0), "3×")


if __name__ == "__main__":
    main()
