"""What flownb knows of Airflow's names, in every release. These are tables of text, and nothing here imports Airflow.

Start at `import_paths`, which lists Airflow's own modules and flownb's counterpart of each name. `retired` leads from
a provider's old classes to today's, and `detect` says which release a path belongs to. Loading, export and upgrade all
read these.
"""
