"""The dashboard as a notebook's output."""

from flownb.api.overview import dashboard as dashboard
