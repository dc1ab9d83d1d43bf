"""Hive's metastore, and Spark's Thrift server as HiveServer2 in front of it. Both ship in pyspark, with beeline."""

import json
import os
from contextlib import contextmanager

from tests.services import programs, servers

METASTORE_PORT, PORT = 9083, 10000


@contextmanager
def hive(folder):
    """The metastore listens on every address, so start it in a network of its own."""
    submit, host = programs.spark_submit(), servers.HOST
    env = {"JAVA_HOME": str(programs.java().resolve().parents[1]), "PYSPARK_PYTHON": str(submit.with_name("python"))}
    env |= {"SPARK_LOCAL_IP": host, "JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1"}
    properties = ["-Ddatanucleus.schema.autoCreateAll=true", "-Dhive.metastore.schema.verification=false"]
    properties += ["-Dhive.async.log.enabled=false"]  # That needs a library which pyspark lacks.
    metastore = [submit.with_name("spark-class"), *properties, f"-Dhive.metastore.warehouse.dir={folder}/warehouse"]
    metastore += ["org.apache.hadoop.hive.metastore.HiveMetaStore", "-p", METASTORE_PORT]
    settings = {
        "spark.hadoop.hive.metastore.uris": f"thrift://{host}:{METASTORE_PORT}",
        "spark.hadoop.hive.server2.thrift.bind.host": host,
        "spark.ui.enabled": "false",
    }
    server = [submit, "--master", "local[1]", *(f"--conf={name}={value}" for name, value in settings.items())]
    server += ["--class", "org.apache.spark.sql.hive.thriftserver.HiveThriftServer2", "spark-internal"]
    (folder / "beeline").write_text(f'#!/bin/sh\nexec "{submit.with_name("beeline")}" "$@"\n')
    (folder / "beeline").chmod(0o755)
    connections = {
        "HIVE_CLI": {"conn_type": "hive_cli", "port": PORT, "schema": "default", "extra": {"use_beeline": True}},
        "HIVESERVER2": {"conn_type": "hiveserver2", "port": PORT, "schema": "default"},
        "METASTORE": {"conn_type": "hive_metastore", "port": METASTORE_PORT},
    }
    with servers._serving(metastore, folder, METASTORE_PORT, env), servers._serving(server, folder, PORT, env):
        spelled = {
            f"AIRFLOW_CONN_{name}_DEFAULT": json.dumps({"host": host, **each}) for name, each in connections.items()
        }
        yield {**env, **spelled, "PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}
