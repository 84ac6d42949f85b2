"""Models and thinking levels as ACP config options."""

from fnmatch import fnmatchcase

from bridge.acp.updates import Choice, ChoiceGroup, Select
from bridge.rpi.messages import Model
from bridge.rpi_flags import THINKING_LEVELS as LEVELS

_META = "@automatalabs/agentprism"
_LEVEL_NAMES = {"xhigh": "Extra high", "max": "Maximum"}


def clamp(level: str, supported: list[str]) -> str:
    """The level itself, else the nearest one above it, else the nearest one below."""
    place = LEVELS.index(level) if level in LEVELS else 0
    return next((each for each in (level, *LEVELS[place:], *LEVELS[place::-1]) if each in supported), supported[0])


def _matches(pattern: str, model: Model) -> bool:
    base, _, level = pattern.rpartition(":")
    pattern = (base if level in LEVELS and base else pattern).lower()
    return any(fnmatchcase(name.lower(), pattern) for name in (model.key, model.id))


def model_option(models: list[Model], current: Model, patterns: list[str]) -> Select:
    matched = {pattern: [model for model in models if _matches(pattern, model)] for pattern in patterns}
    preferred = list({model.key: model for found in matched.values() for model in found}.values())
    by_provider: dict[str, list[Choice]] = {}
    for model in {model.key: model for model in (*preferred, *models, current)}.values():
        by_provider.setdefault(model.provider, []).append(Choice(model.key, model.name or model.id))
    groups = [ChoiceGroup(provider, provider, choices) for provider, choices in by_provider.items()]
    discovery = {
        "source": "enabledModels",
        "preferred": [model.key for model in preferred],
        "unmatched": [pattern for pattern, found in matched.items() if not found],
    }
    meta = {f"{_META}.modelDiscovery": discovery} if patterns else None
    return Select("model", "Model", current.key, groups, "model", meta)


def thinking_option(supported: list[str], current: str) -> Select:
    choices = [Choice(level, _LEVEL_NAMES.get(level, level.capitalize())) for level in supported]
    return Select("thinkingLevel", "Thinking", current, choices, "thought_level", {_META: {"recognizedValues": LEVELS}})


def editor_files_option(on: bool) -> Select:
    choices = [
        Choice("on", "Editor's files", "Read unsaved buffers, and write through the editor so that it can review"),
        Choice("off", "Files on disk", "Read and write the disk directly"),
    ]
    return Select("editorFiles", "Files", "on" if on else "off", choices)
