"""Compares two sides, and decides what blocks a merge. It does no I/O and reads no clock."""
