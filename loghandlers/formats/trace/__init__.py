"""Chrome trace events: our writer, and a reader for every tool's."""
