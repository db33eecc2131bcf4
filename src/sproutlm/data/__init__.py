"""From files on disk to token ids."""
