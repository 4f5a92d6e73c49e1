"""Execution and rendering of the book."""
