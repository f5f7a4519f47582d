"""One module for each kind of GitHub event."""
