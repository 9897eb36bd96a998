"""Folders that release 0.2.0 wrote read whole, and today's writers carry on in them.

fixtures/write_format2.py tells how they were made. The fixtures are frozen: never write them anew.
"""

import shutil

import pytest

from tests import audit
from tests.test_format1 import FILE_KINDS, FIXTURES, numbers_on_disk, numbers_read


@pytest.mark.parametrize("kind", FILE_KINDS)
@pytest.mark.parametrize("name", ["batch", "cut"])
def test_a_dead_writers_batch_is_read_and_then_replayed(name, kind, tmp_path):
    folder = shutil.copytree(FIXTURES.with_name("format2") / name, tmp_path / name)
    assert numbers_read(kind, folder) == list(range(6))
    handler = audit.make_handler(kind, folder)
    audit.logger_for(handler).info("step", extra={"n": 6})
    handler.close()
    assert numbers_on_disk(kind, folder) == numbers_read(kind, folder) == list(range(7))
