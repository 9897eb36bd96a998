"""One file per handler: options in, parts wired together."""
