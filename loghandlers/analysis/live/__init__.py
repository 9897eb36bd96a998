"""Keep runs up to date while their logs grow, and show them on a page in the terminal."""
