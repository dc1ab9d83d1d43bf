"""When a DAG runs, and which span of data each run covers.

`base.Timetable` is Airflow's interface, and `choose` picks the one that a `schedule=` means. `trigger` and `interval`
have Airflow 3's and Airflow 2's meanings of a cron string, and `runs` lists a DAG's runs. Start at `base`.
"""
