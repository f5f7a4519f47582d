"""Reads and writes references, recordings, runs and the ledger, on disk and in git."""
