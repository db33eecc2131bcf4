"""The transformer, its kernels and its folder format."""
