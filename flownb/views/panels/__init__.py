"""The interactive HTML that the notebook's graph and the dashboard share: the inspector, the Run form and the controls.

Each is a function of plain data. An element with `data-do` names an action, which the browser sends back to whichever
of the two drew it. `assets` holds their style sheet and the script that updates them. Start at `inspector`.
"""
