"""Runs the user's own app, and records or replays the model calls that it makes."""
