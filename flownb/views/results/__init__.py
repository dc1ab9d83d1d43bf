"""How a run's and a task's results read.

`text` has the plain words that every view starts from, `cards` the HTML, `values` the previews of outputs, and
`failure` the tracebacks. Start at `text`.
"""
