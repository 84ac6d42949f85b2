"""The contents of files, kept as git's loose blobs or in bundles. Writing takes no lock and starts no program."""

import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from bridge.checkpoints.bundles import Bundles
from bridge.host.files import make_private_folder, write_atomically
from bridge.host.hashing import hex_digest


def _header(content: bytes) -> bytes:
    return b"blob %d\0" % len(content)


def blob_id(content: bytes) -> str:
    return hex_digest("sha1", _header(content), content)


def make_repository(folder: Path) -> None:
    """What `git init --bare` makes, without needing git. HEAD comes last, as the sign that the rest is there."""
    if not (folder / "HEAD").exists():
        make_private_folder(folder / "objects")
        make_private_folder(folder / "refs")
        write_atomically(folder / "HEAD", b"ref: refs/heads/main\n")


def _link(source: str, target: Path) -> bool:
    """Not every file system has hard links."""
    with suppress(OSError):
        make_private_folder(target.parent)
        os.link(source, target)
        return True
    return False


class Objects:
    """The blobs of one of our repositories."""

    def __init__(self, repository: Path) -> None:
        self._folder = os.path.join(repository, "objects")
        self.bundles = Bundles(repository)
        self.bytes_added = 0

    def _path(self, blob: str) -> str:
        return os.path.join(self._folder, blob[:2], blob[2:])

    def has(self, blob: str) -> bool:
        try:
            return blob in self.bundles.homes or os.stat(self._path(blob)).st_size > 0  # A power cut can empty a file.
        except OSError:
            return False

    def missing(self, blobs: set[str]) -> set[str]:
        self.bundles.refresh()
        return {blob for blob in blobs.difference(self.bundles.homes) if not self.has(blob)}

    def is_whole(self, blob: str) -> bool:
        with suppress(OSError):
            self.read(blob)
            return True
        return False

    def add(self, content: bytes) -> str:
        blob = blob_id(content)
        if not self.has(blob):
            packer = zlib.compressobj(1)
            packed = packer.compress(_header(content)) + packer.compress(content) + packer.flush()
            write_atomically(Path(self._path(blob)), packed)
            self.bytes_added += len(packed)
        return blob

    def take(self, blob: str, source: "Objects") -> None:
        """Keep a blob of `source` here too, so that it lasts when `source` is pruned."""
        if self.has(blob):
            return
        bundle = source.bundles.homes.get(blob)
        if not bundle and _link(source._path(blob), Path(self._path(blob))):
            return
        try:
            self.add(source.read(blob))
        except OSError:  # A link needs no room on the disk.
            if not (bundle and _link(bundle, self.bundles.folder / os.path.basename(bundle))):
                raise
            self.bundles.refresh()

    def read(self, blob: str) -> bytes:
        """Raises `OSError` unless these are exactly the bytes that were kept."""
        with suppress(zlib.error):
            if blob in self.bundles.homes:
                content = self.bundles.read(blob)
            else:
                content = zlib.decompress(Path(self._path(blob)).read_bytes()).partition(b"\0")[2]
            if blob_id(content) == blob:
                return content
        raise OSError("the kept copy is damaged")

    def files(self) -> Iterator[tuple[str, Iterable[str]]]:
        """Each file's path and blobs. A draft that a killed bridge left is among them, and holds nothing of use."""
        yield from self.bundles.files()
        with suppress(FileNotFoundError):
            for prefix in os.listdir(self._folder):
                with suppress(OSError), os.scandir(os.path.join(self._folder, prefix)) as entries:
                    for entry in entries:
                        yield entry.path, [prefix + entry.name]
