"""refbot guards LLM features against regressions. Its interface is the command line, not these modules."""
