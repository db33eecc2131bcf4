"""An OpenAI-compatible server and its comparison page."""
