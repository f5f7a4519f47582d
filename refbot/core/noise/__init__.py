"""Telling a regression from a bad draw."""
