import os
import traceback

import pytest


def in_forks(work, count):
    """Run `work(0)` to `work(count - 1)` at once, in children that end by `os._exit`."""
    if not hasattr(os, "fork"):
        pytest.skip("needs fork")
    wait, go = os.pipe()
    children = []
    for number in range(count):
        if pid := os.fork():
            children.append(pid)
            continue
        try:
            os.close(go)
            os.read(wait, 1)
            work(number)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    os.close(go)
    os.close(wait)
    assert [os.waitpid(pid, 0)[1] for pid in children] == [0] * count
