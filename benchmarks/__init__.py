"""Time sproutlm beside its peers: `python -m benchmarks --help`."""
