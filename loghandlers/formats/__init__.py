"""Convert between plain data and the bytes of each file format. Nothing here knows a lock or a path."""
