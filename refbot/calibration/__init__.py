"""Compares a judge with people's verdicts."""
