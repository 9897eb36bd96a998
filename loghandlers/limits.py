"""The sizes past which a writer refuses a record and a reader raises."""

MAX_RECORD_BYTES = 16 << 20
MAX_COLUMNS = 16_384
MAX_DEPTH = 64
MAX_ARRAY_ELEMENTS = 10_000
