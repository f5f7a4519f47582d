"""Renders the pull request comment, the promotion pull request and the regression issue."""
