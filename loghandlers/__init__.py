"""Logging handlers that many processes can share."""
