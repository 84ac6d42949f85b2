import hashlib
import random

import pytest

from bridge.host.hashing import hex_digest


@pytest.mark.parametrize("size", [0, 1, 256 * 1024, 256 * 1024 + 1, 1_000_000])
def test_slices_give_the_digest_of_the_whole(size):
    data = random.Random(size).randbytes(size)
    assert hex_digest("sha1", b"head", data) == hashlib.sha1(b"head" + data).hexdigest()
