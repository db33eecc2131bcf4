"""Held-out scores and the report."""
