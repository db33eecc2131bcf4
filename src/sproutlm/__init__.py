"""Train a small language model from nothing. The Python interface is `sproutlm.api`."""
