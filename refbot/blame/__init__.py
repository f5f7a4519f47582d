"""Finds the line of a change that broke a case."""
