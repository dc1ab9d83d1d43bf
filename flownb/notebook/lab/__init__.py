"""The JupyterLab and Notebook 7 extension, and the kernel's side of it.

`labextension/` is installed as it is written, with no build, and begins at `static/plugin.js`. The kernel hears of
cells in `document.live`, answers the extension's questions in `link`, and sends the state of each cell's tasks in
`badges`. Start at `link.Link`.
"""
