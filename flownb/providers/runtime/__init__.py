"""Running a real operator without Airflow's database.

Start at `execute.Bridge`, which is what the engine runs. `build_operator` makes the real operator for it, and
`patch_airflow` imports Airflow with its connections, Variables, logs and exceptions routed through flownb.
"""
