"""Which stored results are still fresh.

A result is stored with its task's fingerprint and with digests of what the task read as it ran. `results` finds each
task's latest result, and `report.StalenessReport` compares those with how things are now, giving a `reasons.Reason`
for each result that can't be reused. `reuse` is what runs call. Start at `report`.
"""
