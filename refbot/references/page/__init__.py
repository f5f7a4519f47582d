"""The References page, for the terminal, the ledger and the dashboard."""
