"""Params, presets and the stage guard: the only code that knows DVC exists."""
