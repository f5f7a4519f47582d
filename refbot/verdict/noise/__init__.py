"""The statistical tests that tell a real change in scores from random variation between runs."""
