"""Shell commands as tasks."""

from __future__ import annotations

import os
import signal
from collections.abc import Callable, Collection, Container, Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Any

from flownb.model import runtime
from flownb.model.errors import AirflowException, AirflowSkipException
from flownb.model.tasks.operator import BaseOperator
from flownb.secrets.environment import users_environment

if TYPE_CHECKING:
    from subprocess import Popen

#: A longer command is run from a file: Linux allows one argument 128 kB.
_LONGEST_INLINE = 30_000


def context_variables(ti: Any) -> dict[str, str]:
    """The `AIRFLOW_CTX_*` variables of a try."""
    shared = ti.run.cache.get("environment")
    if shared is None:
        run = ti.run.record
        shared = ti.run.cache["environment"] = {"AIRFLOW_CTX_DAG_ID": run.dag_id, "AIRFLOW_CTX_DAG_RUN_ID": run.run_id}
        if run.logical_date:
            name = "EXECUTION_DATE" if ti.run.dag.dialect.execution_date else "LOGICAL_DATE"
            shared[f"AIRFLOW_CTX_{name}"] = run.logical_date.isoformat()
    task = ti.task
    own = {"AIRFLOW_CTX_TASK_ID": ti.task_id, "AIRFLOW_CTX_TRY_NUMBER": str(ti.try_number)}
    own["AIRFLOW_CTX_DAG_OWNER"] = str(task.owner)
    if task.email:
        own["AIRFLOW_CTX_DAG_EMAIL"] = task.email if isinstance(task.email, str) else ",".join(task.email)
    return own | shared  # type: ignore[no-any-return]


def inherited_environment(ti: Any) -> dict[str, str]:
    """What a program that a task starts inherits. Without the redirects, it could reach production past them."""
    return {**users_environment(), **({**ti.host.redirects(), **ti.run.record.setup.as_environment()} if ti else {})}


class RunsProgram(BaseOperator):
    """An operator that runs a program, prints its output as it comes, and ends it when the task is killed."""

    output_encoding = "utf-8"
    _process: Popen[bytes] | None = None

    def run_bash(self, command: str, env: Mapping[str, str] | None, cwd: str | None = None) -> tuple[int, str]:
        import shutil
        import tempfile

        bash = shutil.which("bash") or "bash"
        if len(command) <= _LONGEST_INLINE:
            return self.run_program([bash, "-c", command], env, cwd)
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".sh") as script:
            script.write(command)
            script.flush()
            return self.run_program([bash, script.name], env, cwd)

    def run_program(
        self, argv: Sequence[str], env: Mapping[str, str] | None, cwd: str | None = None
    ) -> tuple[int, str]:
        """Its exit code and last line. Without `cwd` it runs in an empty folder, as on Airflow."""
        import tempfile
        from subprocess import DEVNULL, PIPE, STDOUT, Popen

        line = ""
        with ExitStack() as stack:
            folder = cwd or stack.enter_context(tempfile.TemporaryDirectory(prefix="airflowtmp"))
            process = Popen(
                argv, stdin=DEVNULL, stdout=PIPE, stderr=STDOUT, cwd=folder, env=env, start_new_session=True
            )
            self._process = stack.enter_context(process)
            try:
                for raw in process.stdout or ():
                    line = raw.decode(self.output_encoding, "backslashreplace").rstrip()
                    print(line)
                process.wait()
            except BaseException:
                self._end_program()
                raise
        return process.returncode, line

    def on_kill(self) -> None:
        self._end_program()

    def _end_program(self) -> None:
        from subprocess import TimeoutExpired

        process, self._process = self._process, None
        if process and process.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGTERM)
                with suppress(TimeoutExpired):
                    process.wait(0.5)
                os.killpg(process.pid, signal.SIGKILL)


class BashOperator(RunsProgram):
    """Runs a command or a `.sh` template. Its last line of output is its XCom, and exit code 99 skips it.

    >>> BashOperator(task_id="stamp", bash_command="echo {{ ds }}")
    """

    template_fields: Collection[str] = ("bash_command", "env", "cwd")
    template_ext: Sequence[str] = (".sh", ".bash")
    ui_color = "#f0ede4"

    def __init__(
        self,
        *,
        bash_command: Any,
        env: dict[str, str] | None = None,
        append_env: bool = False,
        output_encoding: str = "utf-8",
        skip_on_exit_code: int | Container[int] | None = 99,
        cwd: str | None = None,
        output_processor: Callable[[str], Any] | None = None,
        **kwargs: Any,
    ) -> None:
        skip_on_exit_code = kwargs.pop("skip_exit_code", skip_on_exit_code)
        super().__init__(**kwargs)
        self.bash_command = bash_command
        self.env = env
        self.append_env = append_env
        self.output_encoding = output_encoding
        self.skip_on_exit_code = [skip_on_exit_code] if isinstance(skip_on_exit_code, int) else skip_on_exit_code or []
        self.cwd = cwd
        self.output_processor = output_processor

    def get_env(self, context: Any) -> dict[str, str]:
        ti = runtime.in_this_thread()  # None when a test calls `execute` itself, with a context of its own.
        inherited = inherited_environment(ti) if self.env is None or self.append_env else {}
        return {**inherited, **(self.env or {}), **(context_variables(ti) if ti else {})}

    def execute(self, context: Any) -> Any:
        if self.cwd is not None and not os.path.isdir(self.cwd):
            raise AirflowException(f"cwd is {self.cwd}, and there is no such folder.")
        if not isinstance(self.bash_command, str):
            raise TypeError(f"bash_command must be text, not {self.bash_command!r:.80}.")
        code, line = self.run_bash(self.bash_command, self.get_env(context), self.cwd)
        if code in self.skip_on_exit_code:
            raise AirflowSkipException(f"The command exited with code {code}.")
        if code:
            raise AirflowException(
                f"The command exited with code {code}." + (f" Its last line: {line}" if line else "")
            )
        return self.output_processor(line) if self.output_processor else line
