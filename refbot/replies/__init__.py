"""Gets a target's replies from the store or from its provider, within the spending limits, and scores them."""
