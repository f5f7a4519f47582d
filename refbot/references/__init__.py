"""Promotes references, and watches the default branch against them."""
