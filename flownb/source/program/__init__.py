"""Chooses the statements of a notebook that its DAGs need, and lays them out as one Python program.

Start at `program.Source`, whose constructor is the list of steps. `desugar` turns magics into Python, `slicing` follows
names back to the statements that give them their values, `kinds` adds what `set_up` finds and lists the lines of
unknown effect, and `layout` orders the result as a `Program`.
"""
