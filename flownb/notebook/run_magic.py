"""`%run` on a DAG file. Its `airflow` imports are answered by flownb, as those of a cell are."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import Any

from flownb.airflow_names import detect
from flownb.airflow_names.import_paths import is_airflow
from flownb.compat.loader.compile import compile_source
from flownb.model import scope
from flownb.model.dialect import DialectChoice


def register(shell: Any) -> None:
    """IPython has no hook for the source of a file that it runs, so this takes the place of its method."""
    ipythons_own = shell.safe_execfile

    def safe_execfile(fname: Any, *namespaces: dict[str, Any], **options: Any) -> None:
        path = Path(fname).expanduser().resolve()
        content = path.read_bytes() if os.access(path, os.R_OK) and path.is_file() else b""
        source = compile_source(content, str(path)) if b"airflow" in content else None
        if not (source and any(map(is_airflow, source.imports))):
            return ipythons_own(fname, *namespaces, **options)  # type: ignore[no-any-return]
        sys.path.insert(0, str(path.parent))
        try:
            with scope.choosing_dialect(DialectChoice(spelled=detect.verdict(source.clues))):
                exec(source.code, *namespaces[:2])
        finally:
            sys.path.remove(str(path.parent))

    shell.safe_execfile = safe_execfile
