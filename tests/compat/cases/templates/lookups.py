"""The kinds of dates that a task sees, the defaults that it inherits, and what `ti` can look up."""

from words import *

with quick_dag("lookups", end_date=datetime(2030, 1, 1)):
    with TaskGroup("g"):
        first = [step("a"), step("b", "skip")]
    first >> probe(
        "p",
        "[type(each).__name__ for each in (run.logical_date, run.data_interval_end, run.start_date)]",
        "[type(each).__name__ for each in (c['dag'].start_date, c['dag'].end_date, c['task'].start_date)]",
        "{{ dag_run.logical_date.add(days=1) }}",
        "{{ dag.start_date.add(days=1) }} {{ task.start_date }} {{ task.end_date }}",
        "{{ dag.dag_display_name }} {{ task.task_display_name }} {{ dag_run.clear_number }}",
        "c['task'].ignore_first_depends_on_past",
        "c['dag'].has_task_group('g')",
        "ti.get_previous_ti()",
        "[hasattr(ti, name) for name in ('duration', 'pool', 'operator', 'get_dagrun', 'current_state', 'queue')]",
        "[hasattr(run, name) for name in ('external_trigger', 'is_backfill', 'execution_date', 'get_state')]",
        *(
            [
                "ti.is_mapped",
                "ti.get_dr_count('lookups', states=['running'])",
                "ti.get_dr_count('lookups', states=['failed'])",
                "ti.get_dagrun_state('lookups', run.run_id) == 'running'",
                "ti.get_dagrun_state('lookups', 'none')",
                "ti.get_ti_count('lookups', states=['success', 'running'])",
                "ti.get_ti_count('lookups', task_group_id='g', logical_dates=[run.logical_date])",
                "sorted(ti.get_task_states('lookups', task_group_id='g')[run.run_id].items())",
            ]
            if VERSION == 3
            else [
                "type(ti.execution_date).__name__",
                "[ti.operator_name, ti.task_display_name, run.is_backfill]",
                "[run.get_task_instance('g.a').dag_id, run.get_task_instance('g.a').end_date.year > 2000]",
            ]
        ),
        trigger_rule="all_done",
    )
