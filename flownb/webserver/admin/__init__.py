"""The pages that only an admin has: the audit trail, and the lists of users, pools, Variables and connections.

Each module has a `page` and, if it changes anything, `ACTIONS`. No page holds a stored secret. Start at `editor`, the
list with a form that the last four share.
"""
