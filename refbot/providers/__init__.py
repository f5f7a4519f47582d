"""One request to one reply, live or recorded."""
