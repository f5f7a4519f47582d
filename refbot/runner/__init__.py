"""Gets the replies for a target's cases, scores them, and compares the run with a reference."""
