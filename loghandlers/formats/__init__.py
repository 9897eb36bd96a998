"""Between plain data and bytes. No locks, no paths."""
