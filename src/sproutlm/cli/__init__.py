"""The `sproutlm` command, one file a subcommand."""
