"""Writes suites, cases and workflows for the user: `refbot init` and `refbot add`."""
