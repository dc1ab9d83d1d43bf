"""Notifiers: callbacks with templated fields."""

import copy
from collections import ChainMap
from collections.abc import Mapping, Sequence
from typing import Any

from flownb.model import runtime
from flownb.model.tasks.operator import BaseOperator, LoggingMixin


class BaseNotifier(LoggingMixin):
    """Subclass it and write `notify`; give an instance as `on_failure_callback` or another callback.

    >>> class Pager(BaseNotifier):
    ...     template_fields = ("text",)
    ...     def __init__(self, text):
    ...         self.text = text
    ...     def notify(self, context):
    ...         page(self.text)
    """

    template_fields: Sequence[str] = ()
    template_ext: Sequence[str] = ()

    def __init__(self, context: Mapping[str, Any] | None = None) -> None:
        self.context = context or {}

    def notify(self, context: Any) -> None:
        raise NotImplementedError(f"{type(self).__name__} has no notify(self, context) method.")

    def __call__(self, context: Any) -> None:
        notify(copy.copy(self), context)


def notify(notifier: Any, context: Any) -> None:
    """Render a notifier's fields in place, ours or a provider's, and let it send."""
    running = runtime.running()
    context = ChainMap({name: getattr(notifier, name) for name in notifier.template_fields}, context)
    # The notifier, not the task, says which endings mean a template file.
    owner = object.__new__(BaseOperator)
    vars(owner).update(_dag=context["dag"], template_ext=notifier.template_ext)
    for name in notifier.template_fields:
        setattr(notifier, name, running.render(getattr(notifier, name), owner, context))
    notifier.get_template_env = lambda dag=None: running.template_env()
    notifier.notify(context)
