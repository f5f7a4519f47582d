"""Providers get a target's reply to one request, from a live call or from a recording."""
