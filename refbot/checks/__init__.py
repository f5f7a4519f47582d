"""The check types: each is its own settings and its own scoring."""
