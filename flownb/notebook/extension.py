"""`%load_ext flownb`."""

from __future__ import annotations

from typing import Any

from flownb import project
from flownb.api.debugging import stop_at_breakpoints
from flownb.compat.loader.project_modules import adopt
from flownb.engine import events
from flownb.engine.task import tracebacks
from flownb.fingerprint import modules
from flownb.model.errors import FlownbError
from flownb.notebook import completion, errors, run_magic
from flownb.notebook.edit_magic import EditMagic
from flownb.notebook.hooks import ShellHooks
from flownb.notebook.lab.link import Link
from flownb.notebook.magics import Flow
from flownb.notebook.progress import Progress
from flownb.providers.preload import Preloader
from flownb.source import kernel


def load(shell: Any) -> None:
    """Register the magics and follow the shell's cells. Loading it again changes nothing."""
    if any(isinstance(each, ShellHooks) for each in shell.ast_transformers):
        return
    hooks = ShellHooks(shell)
    magics = Flow(shell, hooks)
    shell.register_magics(magics)
    shell.ast_transformers.append(hooks)
    shell.events.register("pre_execute", Link(hooks).pre_execute)
    shell.events.register("pre_run_cell", hooks.pre_run_cell)
    shell.events.register("post_run_cell", hooks.post_run_cell)
    shell.register_magics(EditMagic(shell, hooks))
    hooks.join_running_cell()
    preloader = Preloader()
    shell.events.register("pre_execute", preloader.before_code)
    shell.events.register("post_execute", preloader.after_code)

    adopt(project.root())
    modules.has_cells = True
    kernel.provide(hooks.review)
    completion.register(shell, hooks.session)
    run_magic.register(shell)
    events.subscribe(magics.context.failures)
    events.subscribe(Progress(shell))
    tracebacks.namers.append(lambda filename: errors.cell_name(shell, filename))
    stop_at_breakpoints()
    errors.shorten(FlownbError, shell)
