"""A notebook as a task."""

import base64
import io
import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from flownb.model.errors import AirflowException, Unsupported
from flownb.model.tasks.operator import BaseOperator
from flownb.operators.bash import inherited_environment
from flownb.secrets import masking

_SCRAP = "application/scrapbook.scrap."

#: What an export defines, because Airflow's own operator pushes no glued values.
AIRFLOW_SOURCE = '''\
import scrapbook
from airflow.providers.papermill.operators import papermill


class PapermillOperator(papermill.PapermillOperator):
    """Also pushes the notebook's glued values as XComs, and returns the executed notebook's path."""

    def execute(self, context):
        path = super().execute(context).url
        for name, value in scrapbook.read_notebook(path).scraps.data_dict.items():
            context["ti"].xcom_push(key=name, value=value)
        return path
'''


class NotebookError(AirflowException):
    """A cell of the notebook raised."""


class PapermillOperator(BaseOperator):
    """Run a notebook with `parameters`, and save it with its outputs. It needs no Airflow.

    It returns the saved notebook's path. Each `scrapbook.glue("name", value)` in the notebook becomes an XCom.

    >>> PapermillOperator(task_id="report", input_nb="report.ipynb", output_nb="out/{{ ds }}.ipynb",
    ...                   parameters={"day": "{{ ds }}"})
    """

    template_fields = ("input_nb", "output_nb", "parameters", "kernel_name", "language_name", "nbconvert_args")

    def __init__(
        self,
        *,
        input_nb: str,
        output_nb: str,
        parameters: Mapping[str, Any] | None = None,
        kernel_name: str | None = None,
        language_name: str | None = None,
        kernel_conn_id: str | None = None,
        log_output: bool = False,
        nbconvert: bool = False,
        nbconvert_args: Sequence[str] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.input_nb = input_nb
        self.output_nb = output_nb
        self.parameters = parameters
        self.kernel_name = kernel_name
        self.language_name = language_name
        self.kernel_conn_id = kernel_conn_id
        self.log_output = log_output
        self.nbconvert = nbconvert
        self.nbconvert_args = nbconvert_args

    def execute(self, context: Any) -> str:
        if self.kernel_conn_id:
            raise Unsupported(f"{self.task_id}: flownb runs notebooks on this machine only. Leave out kernel_conn_id.")
        output = str(self.output_nb)
        try:
            notebook = self._run(str(self.input_nb), output, inherited_environment(context["ti"]))
        finally:
            _hide_secrets(Path(output))
        for name, value in _glued(notebook):
            context["ti"].xcom_push(key=name, value=value)
        if self.nbconvert:
            convert = [sys.executable, "-m", "nbconvert", "--to=html", *(self.nbconvert_args or ()), output]
            done = subprocess.run(convert, capture_output=True, text=True)
            if done.returncode:
                raise NotebookError(f"nbconvert could not turn {output} into HTML:\n{done.stderr}")
        return output

    def _run(self, source: str, output: str, environment: dict[str, str]) -> Any:
        import papermill
        from jupyter_client.manager import AsyncKernelManager

        kernels: list[AsyncKernelManager] = []

        class Watched(AsyncKernelManager):
            def __init__(self, **kwargs: Any) -> None:
                super().__init__(**kwargs)
                kernels.append(self)

            async def start_kernel(self, **kwargs: Any) -> None:  # type: ignore[override]
                await super().start_kernel(**{**kwargs, "env": environment})

        options = {"kernel_name": self.kernel_name, "language": self.language_name, "log_output": self.log_output}
        try:
            return papermill.execute_notebook(
                source, output, self.parameters, progress_bar=False, kernel_manager_class=Watched, **options
            )
        except papermill.PapermillExecutionError as error:
            cell = "\n".join(f"    {line}" for line in error.source.splitlines()[:10])
            link = output if "://" in output else Path(output).resolve().as_uri()
            raise NotebookError(
                f"Cell [{error.exec_count}] of {source} raised {error.ename}: {error.evalue}\n{cell}\n"
                f"The executed notebook: {link}"
            ) from None
        finally:
            # After a timeout the cell is still running, and another thread may be waiting for it.
            for kernel in kernels:
                if kernel.has_kernel and (pid := getattr(kernel.provisioner, "pid", None)):
                    with suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)


def _glued(notebook: Any) -> Iterator[tuple[str, Any]]:
    """Scrapbook's values, read without importing it."""
    outputs = (output for cell in notebook.cells for output in cell.get("outputs", ()))
    for scrap in (data for output in outputs for kind, data in output.get("data", {}).items() if _SCRAP in kind):
        if scrap["encoder"] == "pandas":
            import pandas

            yield scrap["name"], pandas.read_parquet(io.BytesIO(base64.b64decode(scrap["data"])))
        else:
            # Plain dicts, with their keys sorted as in the saved notebook, which is where an export reads them.
            yield scrap["name"], json.loads(json.dumps(scrap["data"], sort_keys=True))


def _hide_secrets(path: Path) -> None:
    """Parameters are written into the executed notebook, and it may be committed."""
    if path.is_file():
        saved = json.loads(path.read_bytes())
        if (masked := masking.mask_value(saved)) != saved:
            path.write_text(json.dumps(masked, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")
