"""Decides which runs become a reference, and when a new reference is due."""
