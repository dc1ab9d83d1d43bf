"""Tasks written with `async def`."""

import asyncio

from words import *


@task
async def a(x, ds=None):
    await asyncio.sleep(0)
    return [x, ds, get_current_context()["ti"].task_id]


@task(retries=1)
async def bad():
    raise ValueError


@task
async def skip():
    raise AirflowSkipException


@task(execution_timeout=timedelta(seconds=0.3))
async def slow():
    await asyncio.sleep(20)


@task
def inner_loop():
    return asyncio.run(asyncio.sleep(0, 5))


async def cb(n):
    return n


@task
async def pulls(ti=None):
    await ti.axcom_push("k", 1)
    return await ti.axcom_pull(task_ids="a")


with quick_dag("async_tasks"):
    a(1) >> pulls()
    bad()
    skip()
    slow()
    inner_loop()
    a.override(task_id="m").expand(x=[1, 2])
    PythonOperator(task_id="classic", python_callable=cb, op_args=[3])
