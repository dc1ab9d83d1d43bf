"""Makes a task behave as if it had a process of its own, as it has on Airflow, in the kernel or a warm worker.

`guard.Guard` is made for each try. It copies the task's arguments, finds through `reach` the variables that the task's
code can get at, watches those (`variables`) and the settings of libraries (`settings`), and puts back what has changed
when the try ends. `stopping` ends the work of a try that runs on a thread. Start at `guard`.
"""
