"""Runs git: reads commits, fetches and pushes."""
