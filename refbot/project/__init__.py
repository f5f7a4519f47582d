"""The user's side of a command: the checkout, its suites, what was selected, the limits and the console."""
