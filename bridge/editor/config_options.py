"""A session's options as ACP's config options and modes."""

from fnmatch import fnmatchcase

from bridge.acp.updates import ChoiceGroup, Select, SelectOption
from bridge.editor.protocol import Options
from bridge.rpi.messages import Model
from bridge.rpi_flags import THINKING_LEVELS

_META = "@automatalabs/agentprism"
_LEVEL_NAMES = {"off": "No", "xhigh": "Extra high", "max": "Maximum"}
_FILE_ROUTES = [
    SelectOption("on", "Editor's files", "Read unsaved buffers, and write through the editor so that it can review"),
    SelectOption("off", "Files on disk", "Read and write the disk directly"),
]


def config_options(options: Options) -> list[Select]:
    modes = [SelectOption(mode, *words) for mode, words in options.modes.items()]
    levels = [
        SelectOption(level, f"{_LEVEL_NAMES.get(level, level.capitalize())} thinking")
        for level in options.thinking_levels
    ]
    known_levels = {_META: {"recognizedValues": THINKING_LEVELS}}
    selects = [
        Select("mode", "Mode", options.mode, modes, "mode"),
        _model_option(options),
        Select("thinkingLevel", "Thinking", options.thinking_level, levels, "thought_level", known_levels),
    ]
    if options.editor_files is not None:
        selects.append(Select("editorFiles", "Files", "on" if options.editor_files else "off", _FILE_ROUTES))
    return selects


def session_state(options: Options) -> dict[str, object]:
    """The answer to a request that opens a session."""
    modes = [{"id": mode, "name": name, "description": about} for mode, (name, about) in options.modes.items()]
    return {"configOptions": config_options(options), "modes": {"currentModeId": options.mode, "availableModes": modes}}


def _matches(pattern: str, model: Model) -> bool:
    base, _, level = pattern.rpartition(":")
    pattern = (base if level in THINKING_LEVELS and base else pattern).lower()
    return any(fnmatchcase(name.lower(), pattern) for name in (model.key, model.id))


def _model_option(options: Options) -> Select:
    models, patterns = options.models, options.preferred_models
    matched = {pattern: [model for model in models if _matches(pattern, model)] for pattern in patterns}
    preferred = list({model.key: model for found in matched.values() for model in found}.values())
    by_provider: dict[str, list[SelectOption]] = {}
    for model in {model.key: model for model in (*preferred, *models, options.model)}.values():
        by_provider.setdefault(model.provider, []).append(SelectOption(model.key, model.name or model.id))
    groups = [ChoiceGroup(provider, provider, choices) for provider, choices in by_provider.items()]
    discovery = {
        "source": "enabledModels",
        "preferred": [model.key for model in preferred],
        "unmatched": [pattern for pattern, found in matched.items() if not found],
    }
    meta = {f"{_META}.modelDiscovery": discovery} if patterns else None
    return Select("model", "Model", options.model.key, groups, "model", meta)
