"""Files in: refbot.yml, cases and prompts."""
