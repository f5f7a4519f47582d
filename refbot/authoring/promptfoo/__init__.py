"""Converts a promptfoo configuration into a refbot suite."""
