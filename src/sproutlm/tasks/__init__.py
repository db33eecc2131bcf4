"""Built-in tasks and rewards: prompts, demonstrations and verifiers."""
