"""The entry for the ACP Registry. `registry.py FOLDER` merges the stanzas of several platforms into one."""

import json
import shutil
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))

from bridge import __version__  # noqa: E402

ID = "rpi-acp-bridge"
# Stands in until a project address is given, so that a local pack is complete but plainly unpublished.
NO_HOME = "https://example.invalid/rpi-acp-bridge"


def stanza(slug: str, archive: Path, digest: str, home: str) -> dict[str, object]:
    target = {
        "archive": f"{home}/releases/download/v{__version__}/{archive.name}",
        "cmd": f"./{ID}.exe" if slug.startswith("windows") else f"./{ID}",
        "args": [],
        "sha256": digest,
    }
    return {slug.replace("macos-", "darwin-"): target}


def write_entry(dist: Path) -> Path:
    """From every platform's stanza in `dist` that is of this version."""
    stanzas = (json.loads(file.read_text(encoding="utf-8")) for file in sorted(dist.glob("rpi-acp-*.stanza.json")))
    binary = {key: each[key] for each in stanzas for key in each if f"/v{__version__}/" in each[key]["archive"]}
    home = next(iter(binary.values()))["archive"].partition("/releases/")[0]
    entry = {
        "id": ID,
        "name": "rpi",
        "version": __version__,
        "description": "The rpi coding agent, with approvals, diffs, history, screenshots and MCP",
        "repository": home,
        "license": "MIT",
        "license_url": f"{home}/blob/v{__version__}/LICENSE",
        "distribution": {"binary": binary},
    }
    folder = dist / "registry" / ID
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "agent.json").write_text(json.dumps(entry, indent=2) + "\n", encoding="utf-8")
    shutil.copyfile(HERE / "icon.svg", folder / "icon.svg")
    return folder


if __name__ == "__main__":
    print(write_entry(Path(sys.argv[1])))
