"""References, recordings, runs and the ledger, on disk and in git."""
