"""Carries a promptfoo configuration over."""
