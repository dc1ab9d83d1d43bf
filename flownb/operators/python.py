"""Operators that call a Python function, and the one that does nothing."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from flownb.model.errors import BadArgument
from flownb.model.tasks.operator import BaseOperator
from flownb.operators.branching import BranchMixIn, SkipMixin
from flownb.operators.calling import keywords_for, wait_for


class EmptyOperator(BaseOperator):
    """Does nothing: a place for edges to meet. `EmptyOperator(task_id="start") >> [a, b]`."""

    ui_color = "#e8f7e4"
    inherits_from_empty_operator = True

    def execute(self, context: Any) -> None:
        pass


def is_passed_over(task: BaseOperator, note: Callable[[str], None]) -> bool:
    """Whether a scheduler marks this empty operator as a success without starting it. `dag.test()` does start it."""
    if task.on_execute_callback or task.on_success_callback or task.outlets or task.inlets:
        return False
    kind = getattr(task, "operator_class", type(task))
    if kind.execute is not EmptyOperator.execute or task._pre_execute_hook or task._post_execute_hook:
        note("Airflow's scheduler never starts an EmptyOperator, so its code was not run. Extend BaseOperator instead.")
    return True


class CallsFunction(BaseOperator):
    """The arguments and the call that Python operators and sensors share."""

    template_fields: Collection[str] = ("templates_dict", "op_args", "op_kwargs")

    def __init__(
        self,
        *,
        python_callable: Callable[..., Any],
        op_args: Sequence[Any] | None = None,
        op_kwargs: Mapping[str, Any] | None = None,
        templates_dict: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        if not callable(python_callable):
            raise BadArgument(f"python_callable must be a function, not {python_callable!r:.80}. Leave off the ().")
        super().__init__(**kwargs)
        self.__dict__.update(
            python_callable=python_callable,
            op_args=op_args or (),
            op_kwargs=op_kwargs or {},
            templates_dict=templates_dict,
        )

    python_callable: Callable[..., Any]
    op_args: Sequence[Any]
    op_kwargs: Mapping[str, Any]
    templates_dict: dict[str, Any] | None

    def determine_kwargs(self, context: Any) -> dict[str, Any]:
        """The function's keyword arguments: `op_kwargs`, and what it asks for of the context."""
        context["templates_dict"] = self.templates_dict
        for name, value in self.op_kwargs.items():
            context[name] = value
        return keywords_for(self.python_callable, self.op_args, context)

    def execute_callable(self) -> Any:
        return wait_for(self.python_callable(*self.op_args, **self.op_kwargs))

    def call(self, context: Any) -> Any:
        self.__dict__["op_kwargs"] = self.determine_kwargs(context)
        return self.execute_callable()


class PythonOperator(CallsFunction):
    """Calls a function, giving it the context values it names.

    >>> PythonOperator(task_id="greet", python_callable=lambda name, ds: f"{name} {ds}", op_kwargs={"name": "Ada"})
    """

    ui_color = "#ffefeb"
    #: flownb keeps a return value as an XCom alone, and never repeats it in the log.
    show_return_value_in_logs = True

    def __init__(
        self, *, templates_exts: Sequence[str] | None = None, show_return_value_in_logs: bool = True, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        if templates_exts:
            self.template_ext = templates_exts
        if not show_return_value_in_logs:
            self.show_return_value_in_logs = False

    def execute(self, context: Any) -> Any:
        return self.call(context)


class BranchPythonOperator(PythonOperator, BranchMixIn):
    """Follows the task ids that its function returns, and skips its other children.

    >>> BranchPythonOperator(task_id="choose", python_callable=lambda: "left")
    """

    def execute(self, context: Any) -> Any:
        return self.do_branch(context, super().execute(context))


class ShortCircuitOperator(PythonOperator, SkipMixin):
    """Skips all that follows it, teardowns aside, unless its function returns something true.

    >>> ShortCircuitOperator(task_id="has_rows", python_callable=lambda: count_rows() > 0)
    """

    def __init__(self, *, ignore_downstream_trigger_rules: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.ignore_downstream_trigger_rules = ignore_downstream_trigger_rules

    def execute(self, context: Any) -> Any:
        return self.steer(context, super().execute(context))

    def steer(self, context: Any, condition: Any) -> Any:
        if condition:
            return condition
        after = self.get_flat_relatives() if self.ignore_downstream_trigger_rules else self.downstream_list
        self.skip(tasks=[task for task in after if not task.is_teardown])
        return condition
