"""The three reports on a reader's own files."""
