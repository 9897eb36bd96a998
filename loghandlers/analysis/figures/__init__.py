"""Describe a figure once (`chart`, `compose`), and draw it as an `image`, a `page` or in the `terminal`."""
