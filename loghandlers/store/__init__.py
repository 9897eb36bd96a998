"""Puts bytes on disk, safely. Knows neither `logging` nor any one format.

A record passes through writer.py, shared_file.py and open_file.py, in that order. A new column adds
widening.py. docs/architecture.md defines the terms, and FORMAT.md describes the hidden files.
"""
