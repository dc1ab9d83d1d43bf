"""Compares an export with its source before anything is written.

Start at `verify.verify`. `clean_process` loads the file in a fresh process, `snapshot` describes a DAG as plain facts
in either process, and `compare` finds where they differ. `libraries` does the same for a kernel's library settings, and
`outcomes` for a run. `real_airflow` asks an installed Airflow, and `modules` checks what ships beside the file.
"""
