"""Makes a side of a change and of its base branch, and judges the change in both lanes."""
