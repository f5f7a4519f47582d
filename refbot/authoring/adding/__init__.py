"""Adds a case to a suite: reads it from a log, writes it into a case file, and verifies the result."""
