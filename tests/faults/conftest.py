import math

import pytest

from loghandlers.store import writer


@pytest.fixture(autouse=True)
def no_failure_is_costly(monkeypatch):
    """On a busy machine a failed write may take long, and the writer would then pause before its next try."""
    monkeypatch.setattr(writer, "_COSTLY_FAILURE_SECONDS", math.inf)


@pytest.fixture(autouse=True)
def no_retries(monkeypatch):
    """A spill is not tried again in the background, at a moment that the test cannot choose."""
    monkeypatch.setattr(writer, "_RETRY_SECONDS", 3600)
