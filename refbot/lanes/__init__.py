"""A suite and a provider make a run."""
