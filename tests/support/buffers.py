"""Models of how real editors serve files. Each answers `fs/read_text_file` and `fs/write_text_file` synchronously.

`read` gives None, and `write` False, where the editor answers "resource not found". `Refused` stands for any other
error. `name` is the editor's `clientInfo.name`.
"""

from dataclasses import dataclass
from pathlib import Path

BOM = "\ufeff"


class Refused(Exception):
    pass


def with_lf(text):
    return text.replace("\r\n", "\n").replace("\r", "\n")


@dataclass
class Buffer:
    text: str
    unsaved: bool = False
    encoding: str = "utf-8"
    line_end: str = "\n"


class WellBehaved:
    """Gives a file's text as it is, or the unsaved text if there is any, and saves exactly what it is sent."""

    name = "well-behaved"

    def __init__(self, root):
        self.root = Path(root)
        self.buffers = {}
        self.written = []  # The paths that would be in a review panel.

    def read(self, path):
        return self._read(Path(path)) if Path(path).is_relative_to(self.root) else None

    def write(self, path, text):
        if not Path(path).is_relative_to(self.root):
            return False
        self._write(Path(path), text)
        self.written.append(Path(path))
        return True

    def type(self, path, change):
        """The user changes the text, by a function of it, and does not save."""
        buffer = self._open(path)
        buffer.text, buffer.unsaved = change(buffer.text), True

    def save(self, path):
        buffer = self.buffers[path]
        path.write_bytes(buffer.text.replace("\n", buffer.line_end).encode(buffer.encoding))
        buffer.unsaved = False

    def unsaved_text(self, path):
        buffer = self.buffers.get(path)
        return buffer.text if buffer and buffer.unsaved else None

    def catch_up(self):
        """The editor notices what has changed on disk. This one always has."""

    def _load(self, path):
        return Buffer(path.read_bytes().decode(errors="replace") if path.exists() else "")

    def _open(self, path):
        if self.unsaved_text(path) is None:
            self.buffers[path] = self._load(path)
        return self.buffers[path]

    def _read(self, path):
        return self._open(path).text if path.is_file() or self.unsaved_text(path) is not None else None

    def _write(self, path, text):
        self._open(path).text = text
        self.save(path)


class Zed(WellBehaved):
    """Zed 0.226. A buffer is reloaded only by `catch_up`, or after `lag` stale reads if that is given."""

    name = "zed"

    def __init__(self, root, *, lag=None, format_on_save=None):
        super().__init__(root)
        self.lag = lag
        self.format_on_save = format_on_save
        self._stale_reads = 0

    def catch_up(self):
        self._stale_reads = 0
        for path in self.buffers:
            if self._would_reload(path):
                self.buffers[path] = self._load(path)

    def _would_reload(self, path):
        watched = path.is_file() and not path.is_symlink() and ".git" not in path.parts
        return watched and not self.buffers[path].unsaved and self.buffers[path] != self._load(path)

    def _load(self, path):
        data = path.read_bytes() if path.exists() else b""
        encoding = "utf-8-sig" if data.startswith(BOM.encode()) else "utf-8"
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError:
            text, encoding = data.decode("latin-1"), "latin-1"
        line_end = "\r\n" if text.partition("\n")[0].endswith("\r") else "\n"
        return Buffer(with_lf(text), False, encoding, line_end)

    def _open(self, path):
        if path not in self.buffers:
            self.buffers[path] = self._load(path)
        return self.buffers[path]

    def _read(self, path):
        if path.is_dir():
            raise Refused("Is a directory")
        if self.lag is not None and path in self.buffers and self._would_reload(path):
            self._stale_reads += 1
            if self._stale_reads > self.lag:
                self.catch_up()
        return self._open(path).text

    def _write(self, path, text):
        text = with_lf(text)
        super()._write(path, self.format_on_save(text) if self.format_on_save else text)


class CodeCompanion(WellBehaved):
    """CodeCompanion 19 in Neovim. It reads the disk, but writes over the buffer."""

    name = "CodeCompanion.nvim"

    def _read(self, path):
        return with_lf(path.read_bytes().decode(errors="surrogateescape")) if path.is_file() else ""

    def _write(self, path, text):
        self.buffers.pop(path, None)
        path.write_bytes(with_lf(text).encode(errors="surrogateescape"))


class Toad(WellBehaved):
    """Toad 0.6. It has no buffers, and drops bytes that are not UTF-8."""

    name = "toad"

    def type(self, path, change):
        """The user's own editor is another program, so Toad sees only what is saved."""
        super().type(path, change)
        self.save(path)

    def _read(self, path):
        return with_lf(path.read_bytes().decode(errors="ignore")) if path.is_file() else ""

    def _write(self, path, text):
        path.write_bytes(with_lf(text).encode())


EDITORS = (WellBehaved, Zed, CodeCompanion, Toad)
