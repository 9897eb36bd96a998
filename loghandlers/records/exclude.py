"""The earlier name of `Secrets`, which the adapters still import."""

from loghandlers.records.secrets import Secrets as Exclude

__all__ = ["Exclude"]
