"""Loads a suite from its files: refbot.yml, the cases and the prompts."""
