"""The arguments that every operator takes, with Airflow's defaults."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

from flownb.model.states import TriggerRule, WeightRule

Callback = Callable[[Any], Any]


def _unless_given(find: Callable[[Any], Any]) -> Any:
    """A default that depends on the task. The class itself still says None."""

    class Default:
        def __get__(self, task: Any, owner: type) -> Any:
            return None if task is None else find(task)

    return Default()


class Settings:
    """The arguments that every operator takes, with Airflow's defaults. A task stores only those it was given."""

    owner: str = "airflow"
    email: str | Sequence[str] | None = None
    email_on_retry: bool = True
    email_on_failure: bool = True
    retries: int = 0
    retry_delay: timedelta = timedelta(minutes=5)
    retry_exponential_backoff: float = 0
    max_retry_delay: timedelta | None = None
    retry_policy: Any = None
    start_date: datetime | None = _unless_given(lambda task: task._dag and task._dag.start_date)
    end_date: datetime | None = _unless_given(lambda task: task._dag and task._dag.end_date)
    depends_on_past: bool = False
    ignore_first_depends_on_past: bool = _unless_given(
        lambda task: bool(task._dag and task._dag.dialect.ignores_first_past)
    )
    wait_for_past_depends_before_skipping: bool = False
    wait_for_downstream: bool = False
    priority_weight: int = 1
    weight_rule: Any = WeightRule.DOWNSTREAM
    queue: str = "default"
    pool: str = "default_pool"
    pool_slots: int = 1
    sla: timedelta | None = None
    execution_timeout: timedelta | None = None
    on_execute_callback: Callback | Sequence[Callback] | None = None
    on_failure_callback: Callback | Sequence[Callback] | None = None
    on_success_callback: Callback | Sequence[Callback] | None = None
    on_retry_callback: Callback | Sequence[Callback] | None = None
    on_skipped_callback: Callback | Sequence[Callback] | None = None
    trigger_rule: str = TriggerRule.ALL_SUCCESS
    resources: Mapping[str, Any] | None = None
    run_as_user: str | None = None
    map_index_template: str | None = None
    max_active_tis_per_dag: int | None = None
    max_active_tis_per_dagrun: int | None = None
    executor: str | None = None
    executor_config: Mapping[str, Any] | None = None
    do_xcom_push: bool = True
    multiple_outputs: bool = False
    inlets: Sequence[Any] = ()
    outlets: Sequence[Any] = ()
    doc: str | None = None
    doc_md: str | None = None
    doc_json: str | None = None
    doc_yaml: str | None = None
    doc_rst: str | None = None
    task_display_name: str | None = _unless_given(lambda task: task.task_id)
    logger_name: str | None = None
    allow_nested_operators: bool = True
    render_template_as_native_obj: bool | None = None


SETTINGS = frozenset(Settings.__annotations__)
