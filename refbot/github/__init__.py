"""Events, comments, pull requests and the runner's files."""
