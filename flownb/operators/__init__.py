"""Airflow's standard operators, sensors and triggers, and the `@task` decorator.

Each subclasses `model.tasks.operator.BaseOperator`, and reaches the run only through its context and `model.runtime`.
`taskflow` is what a `@task` function becomes, and `decorators` lists its variants. Start at `python`.
"""
