# The hooks use the environment that make builds, so they check with the versions that CI has.
repos:
  - repo: local
    hooks:
      - id: lint
        name: ruff, mypy and import-linter
        entry: make lint
        language: system
        pass_filenames: false
      - id: quick
        name: quick tests
        entry: make quick
        language: system
        pass_filenames: false
        stages: [pre-push]
