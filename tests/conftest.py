import logging
import weakref

import pytest

import loghandlers
from loghandlers.records import launchers
from loghandlers.store.timer import Timer
from tests.children import Child


@pytest.fixture(autouse=True)
def outside_any_launcher(monkeypatch):
    for name in launchers.VARIABLES:
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def log_to(request):
    """`log_to(*handlers)` gives our adapter on a new logger. The handlers are closed after the test."""
    logger = logging.getLogger(f"test-{id(request)}")
    logger.setLevel(logging.DEBUG)
    logger.propagate = False

    def attach(*handlers):
        for handler in handlers:
            logger.addHandler(handler)
        return loghandlers.getLogger(logger.name)

    yield attach
    for handler in list(logger.handlers):
        logger.removeHandler(handler)
        handler.close()
    logger.filters.clear()


@pytest.fixture(autouse=True)
def no_child_outlives_its_test():
    yield
    Child.end_all()


@pytest.fixture(autouse=True)
def no_timer_outlives_its_test():
    """A handler that is left open would retry its spill during later tests, and warn on their stderr."""
    timers, original = weakref.WeakSet(), Timer.__init__

    def remember(timer, action):
        original(timer, action)
        timers.add(timer)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Timer, "__init__", remember)
        yield
    for timer in list(timers):
        timer._action = lambda: None  # A call that is under way may set it again.
        timer.cancel()
