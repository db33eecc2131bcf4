"""The one generation engine."""
