"""Every release of Airflow that flownb writes for, installed side by side. `make releases` runs two of its modules.

`names` generates flownb/model/releases.txt from them, with `probe` running in each. `matrix` loads exports on them,
and records the outcomes that `test_matrix` replays.
"""
