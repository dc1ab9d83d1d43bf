"""Imported by the fork server, so that what every child would import or compile is done once."""

import gc
import inspect

import croniter  # noqa: F401
import pendulum  # noqa: F401

import flownb.api.dag
import flownb.compat.loader.compile
import flownb.engine.templating.jinja
import flownb.executors.sharing
import flownb.executors.subprocess
import flownb.model.timetables.choose
import flownb.scheduler.run_child  # noqa: F401
from flownb.secrets import definition

# A DAG's summary reads and masks its tasks' source, which compiles long regular expressions on first use.
inspect.getsource(definition.is_secret_name)
definition.may_name_secret("bash_command")
definition.spans("password=example-1")
gc.freeze()  # Or each child's collector would touch, and so copy, all these pages.
