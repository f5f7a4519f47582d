"""Decides what blocks a merge. Start reading at `decision.py`."""
