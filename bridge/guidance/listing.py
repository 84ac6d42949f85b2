"""What `/session` says has been loaded."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from bridge.conversation.memory import Memory
from bridge.guidance.guide import Guide
from bridge.jsonrpc.framing import sendable
from bridge.markdown import code, prose
from bridge.permissions.trust import Trust
from bridge.rpi.resources import find_skills, find_templates
from bridge.workspace.paths import Workspace


def listing(guide: Guide, trust: Trust, memory: Memory, workspace: Workspace) -> str:
    """A list in Markdown. It blocks."""
    found, settings, trusted = guide.latest, trust.project.settings, trust.is_given

    def by_folder(folders: Mapping[str, Path]) -> Iterable[str]:
        names: dict[Path, list[str]] = {}
        for name, folder in folders.items():
            names.setdefault(folder, []).append(code(name))
        return (f"{', '.join(each)} in {code(workspace.label(str(folder)))}" for folder, each in names.items())

    skills = find_skills(settings, trusted=trusted) | found.skills
    templates = found.commands | find_templates(settings, trusted=trusted)
    files = (*found.instruction_files, *found.imports, *sorted(memory.instructions))
    rows = {
        "Instructions": (code(workspace.label(file)) for file in files),
        "Skills": by_folder({name: _place_of_skill(skill.path) for name, skill in skills.items()}),
        "Templates": by_folder({name: template.path.parent for name, template in templates.items()}),
        "Kinds of sub-agent": (
            *(code(kind.name) for kind in found.kinds.values() if not kind.file),
            *by_folder({kind.name: kind.file.parent for kind in found.kinds.values() if kind.file}),
        ),
        "Left out": map(prose, (*trust.project.problems, *found.problems)),
    }
    items = {title: "".join(f"\n  - {entry}" for entry in entries) for title, entries in rows.items()}
    return sendable("\n".join(f"- **{title}:**{text}" for title, text in items.items() if text))


def _place_of_skill(file: Path) -> Path:
    return file.parent.parent if file.name == "SKILL.md" else file.parent
