"""Connections, Variables, and keeping secrets out of sight.

Start at `definition`, which says what a secret is; `masking` hides them. `connections` and `variables` read the
environment and then `vault`, the project's encrypted file. `importing` reads the files that people keep them in.
"""
