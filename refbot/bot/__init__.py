"""`refbot ci`: what the bot does on each event."""
