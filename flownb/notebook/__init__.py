"""The IPython extension: magics, which cell defined what, and cells as tasks."""
