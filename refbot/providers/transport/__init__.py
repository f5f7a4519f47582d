"""Live HTTP calls: the address and key, retries and rate limits."""
