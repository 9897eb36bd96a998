"""Summaries of tables and traces. They need no extra."""
