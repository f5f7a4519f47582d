"""Arguments and settings in, an exit code out."""
