"""A short run of the fuzzer: what is judged only to read does only read, in real bash."""

from itertools import islice

import pytest

from tests.permissions.fuzz import fuzz, generated

pytestmark = pytest.mark.linux


def test_no_generated_command_that_goes_unasked_does_more_than_read(tmp_path):
    ran = dict(fuzz(tmp_path, islice(generated(seed=0), 2500)))
    assert [command for command, is_fault in ran.items() if is_fault] == []
    assert len(ran) > 200


def test_the_fuzzer_notices_a_change_or_a_leak(tmp_path):
    faults = {
        "cat a.txt": False,
        "touch a.txt": True,
        "rm b.txt": True,
        "cat .env": True,
        "ls door/": True,
        "ls": False,
    }
    assert dict(fuzz(tmp_path, faults, is_let_through=lambda *_: True)) == faults
