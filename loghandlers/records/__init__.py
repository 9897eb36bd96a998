"""From a LogRecord to plain data. No I/O."""
