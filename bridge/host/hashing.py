"""Hashing a file's content in a thread, without holding up the event loop."""

_SLICE_BYTES = 256 * 1024


def hex_digest(algorithm: str, *parts: bytes) -> str:
    """In slices, because the frozen build has Python's own hashes, which let no other thread run during a call."""
    import hashlib  # A session opens without it.

    if sum(map(len, parts)) <= _SLICE_BYTES:
        return hashlib.new(algorithm, b"".join(parts), usedforsecurity=False).hexdigest()
    digest = hashlib.new(algorithm, usedforsecurity=False)
    for part in parts:
        for start in range(0, len(part), _SLICE_BYTES):
            digest.update(memoryview(part)[start : start + _SLICE_BYTES])
    return digest.hexdigest()
