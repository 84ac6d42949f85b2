"""Many small contents in one file. With a file for each, a first snapshot spends its time on making files."""

import os
import sys
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import msgspec

from bridge.host.files import write_atomically

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_BUNDLE_BYTES = 1024 * 1024  # To read one content, its whole bundle is unpacked.
_LENGTH_BYTES = 4

Sizes = dict[str, int]  # Of the blobs in a bundle, in their order.


def _sizes_in(path: str) -> Sizes:
    """They come last, so a file that a power cut has left short holds nothing."""
    with suppress(OSError, msgspec.DecodeError), open(path, "rb") as file:
        file.seek(-_LENGTH_BYTES, os.SEEK_END)
        length = int.from_bytes(file.read())
        file.seek(-_LENGTH_BYTES - length, os.SEEK_END)
        return msgspec.msgpack.decode(file.read(length), type=Sizes)
    return {}


class Bundles:
    """The `bundles` folder of a repository. It blocks."""

    def __init__(self, repository: Path) -> None:
        self.folder = repository / "bundles"
        self.homes: dict[str, str] = {}  # The bundle of each blob, as of the last `refresh`.
        self._sizes: dict[str, Sizes] = {}
        self._unpacked: tuple[str, dict[str, memoryview]] = ("", {})
        self.refresh()

    def refresh(self) -> None:
        paths = set()
        with suppress(OSError):
            paths = {str(self.folder / name) for name in os.listdir(self.folder)}
        if not paths.issuperset(self._sizes):
            self.homes, self._sizes = {}, {}
        for path in paths.difference(self._sizes):
            self.note(path, _sizes_in(path))

    def note(self, path: str, sizes: Sizes) -> None:
        self._sizes[path] = sizes
        self.homes.update(dict.fromkeys(sizes, path))

    def files(self) -> Iterator[tuple[str, Iterable[str]]]:
        self.refresh()
        return iter(self._sizes.items())

    def read(self, blob: str) -> bytes:
        """Raises `OSError`. It is quickest to read the blobs of one bundle one after another."""
        path = self.homes[blob]
        if self._unpacked[0] != path:
            try:
                rest, contents = memoryview(zstd.ZstdDecompressor().decompress(Path(path).read_bytes())), {}
            except zstd.ZstdError as error:
                raise OSError("the kept copy is damaged") from error
            for each, size in self._sizes[path].items():
                contents[each], rest = rest[:size], rest[size:]
            if len(contents) == 1:  # It may be very large.
                return bytes(contents[blob])
            self._unpacked = path, contents
        return bytes(self._unpacked[1][blob])


class BundleWriter:
    """Packs one bundle on a thread of its own while the next is being filled. Nothing is safe before `close`."""

    def __init__(self, bundles: Bundles) -> None:
        self.bytes_added = 0
        self._bundles = bundles
        self._contents: dict[str, bytes] = {}
        self._size = 0
        self._given: set[str] = set()
        self._thread = ThreadPoolExecutor(1, "bundles")
        self._writing: Future[None] | None = None

    def add(self, blob: str, content: bytes) -> None:
        if blob not in self._given and blob not in self._bundles.homes:
            if self._size + len(content) > _BUNDLE_BYTES:
                self._hand_over()
            self._given.add(blob)
            self._contents[blob] = content
            self._size += len(content)

    def close(self) -> set[str]:
        """Gives the blobs that could not be written."""
        self._hand_over()
        self._wait()
        self._thread.shutdown()
        return self._given.difference(self._bundles.homes)

    def _wait(self) -> None:
        with suppress(OSError):
            if self._writing:
                self._writing.result()

    def _hand_over(self) -> None:
        if self._contents:
            self._wait()
            self._writing = self._thread.submit(self._write, self._contents)
            self._contents, self._size = {}, 0

    def _write(self, contents: dict[str, bytes]) -> None:
        sizes = {blob: len(content) for blob, content in contents.items()}
        index, path = msgspec.msgpack.encode(sizes), self._bundles.folder / os.urandom(12).hex()
        data = zstd.compress(b"".join(contents.values()), 1) + index + len(index).to_bytes(_LENGTH_BYTES)
        write_atomically(path, data)
        self._bundles.note(str(path), sizes)
        self.bytes_added += len(data)
