"""Runs a team's own test command, and reads its results."""
