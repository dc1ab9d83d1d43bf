"""Drawing a DAG's graph, from plain data.

An `Outline` is the DAG's shape. `scene.compose` picks the part that is in the picture, `layout.lay_out` places it as a
`Drawing`, and `svg` or `text` writes it. A `Navigator` holds what the user has folded and selected. Start at `scene`.
"""
