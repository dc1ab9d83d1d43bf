"""The names under which export still imports `passwords`."""

from flownb.checks.passwords import in_saved_notebook as saved_secrets
from flownb.secrets.masking import found_in as known_secrets

__all__ = ["known_secrets", "saved_secrets"]
