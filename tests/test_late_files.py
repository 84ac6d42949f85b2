"""Which files a macOS build unpacks at each start, and which it keeps in the cache."""

import pytest

from build import late_files

pytestmark = pytest.mark.posix

PYTHON = "Python.framework/Versions/3.11/Python"
# As PyInstaller lists them there: where each goes, where it is or leads, and its kind.
FRAMEWORK = [
    (PYTHON, "/from/Python", "BINARY"),
    ("Python", PYTHON, "SYMLINK"),
    ("Python.framework/Versions/Current", "3.11", "SYMLINK"),
    ("Python.framework/Versions/3.11/Resources/Info.plist", "/from/Info.plist", "DATA"),
]
STRUCT = ("python3.11/lib-dynload/_struct.cpython-311-darwin.so", "/from/_struct", "EXTENSION")
IMAGING = ("PIL/_imaging.cpython-311-darwin.so", "/from/_imaging", "EXTENSION")
LIBRARIES = [
    ("libintl.8.dylib", "/from/libintl", "BINARY"),
    ("PIL/.dylibs/libtiff.6.dylib", "/from/libtiff", "BINARY"),
    ("libtiff.6.dylib", "PIL/.dylibs/libtiff.6.dylib", "SYMLINK"),
    ("PIL/.dylibs/libz.1.3.dylib", "/from/libz", "BINARY"),
    ("PIL/.dylibs/libz.1.dylib", "libz.1.3.dylib", "SYMLINK"),
]
LINKED = {
    "/from/Python": ["/usr/local/lib/libintl.8.dylib", "/usr/lib/libSystem.B.dylib"],
    "/from/_imaging": ["@loader_path/.dylibs/libtiff.6.dylib"],
    "/from/libtiff": ["@loader_path/libz.1.dylib"],
}


def test_only_python_is_unpacked_at_each_start_and_each_library_lies_at_the_top(monkeypatch):
    monkeypatch.setattr(late_files, "get_python_library_path", lambda: f"/Library/Frameworks/{PYTHON}")
    monkeypatch.setattr(late_files, "get_imports", lambda file: [(name, None) for name in LINKED.get(file, ())])
    monkeypatch.setattr(late_files, "process_collected_binary", lambda source, *_, **__: f"{source}-signed")
    early, needs = late_files.plan_for_macos([*FRAMEWORK, STRUCT, IMAGING, *LIBRARIES])
    assert early == sorted([*FRAMEWORK, STRUCT, LIBRARIES[0]])
    assert needs == {
        "PIL._imaging": [
            (IMAGING[0], "/from/_imaging-signed", "EXTENSION"),
            ("libtiff.6.dylib", "/from/libtiff-signed", "BINARY"),
            ("libz.1.dylib", "/from/libz-signed", "BINARY"),
        ]
    }
