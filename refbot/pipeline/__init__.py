"""The steps that the use cases and the bot share."""
