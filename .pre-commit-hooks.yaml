- id: flownb-check
  name: flownb check
  description: Finds what would go wrong with the changed DAG files and notebooks on Airflow.
  entry: flownb check --discover
  # It loads the DAGs, so it needs the project's own environment, with their libraries and providers.
  language: system
  types_or: [python, jupyter]
  exclude: (^|/)tests?/
  require_serial: true
