"""A preset is a file of differences from presets/default.yaml, merged into params.yaml with its comments kept."""

import io
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, CommentedMap

from sproutlm.errors import UserError
from sproutlm.pipeline.stage import read_yaml
from sproutlm.settings import NO_PATH

# What says whose data it is and where the run happens, rather than how to train.
_DATA_KEYS = {"data": ("val_files", "text_field"), "grpo": ("reward",)}


def preset_names(project: Path) -> list[str]:
    return sorted(file.stem for file in (project / "presets").glob("*.yaml"))


def preset_values(project: Path, name: str) -> dict[str, Any]:
    if name not in preset_names(project):
        raise UserError(
            f"there is no preset {name!r} in {project / 'presets'}; allowed: {', '.join(preset_names(project))}"
        )
    values: dict[str, Any] = read_yaml(project / "presets" / "default.yaml")
    _merge(values, read_yaml(project / "presets" / f"{name}.yaml"))
    return values


def apply_preset(project: Path, name: str) -> list[str]:
    """Rewrite params.yaml, keeping the user's data paths and `runtime`. Returns a line for each change."""
    file, editor = project / "params.yaml", YAML()
    editor.width = 4096
    editor.indent(mapping=2, sequence=4, offset=2)
    editor.representer.add_representer(
        type(None), lambda self, _: self.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    current, wanted = read_yaml(file), preset_values(project, name)
    for section in ("data", "sft", "dpo", "grpo", "eval"):
        own = current.get(section) or {}
        paths = [key for key in own if key.endswith("path") and own[key] not in (None, NO_PATH.as_posix())]
        kept = [*paths, *_DATA_KEYS.get(section, ())] if paths else []
        wanted[section] |= {key: own[key] for key in kept if key in own}
    wanted["runtime"] |= current.get("runtime") or {}

    params, text = editor.load(file), io.StringIO()
    changes = _merge(params, wanted)
    editor.dump(params, text)
    file.write_bytes(text.getvalue().encode())
    return changes


def _merge(target: dict[str, Any], values: dict[str, Any], prefix: str = "") -> list[str]:
    changes = []
    for key, value in values.items():
        if isinstance(value, dict) and isinstance(target.get(key), dict):
            changes += _merge(target[key], value, f"{prefix}{key}.")
        elif key not in target or target[key] != value:
            changes.append(f"{prefix}{key}" + ("" if isinstance(value, list) else f": {target.get(key)} -> {value}"))
            if isinstance(value, list) and isinstance(target.get(key), list):
                target[key].clear()  # in place, which keeps its style
                target[key].extend(value)
            else:
                target[key] = value
            _keep_comment_close(target, key)
    return changes


def _keep_comment_close(section: Any, key: str) -> None:
    """ruamel would pad a shorter value out to the comment's old column."""
    if isinstance(section, CommentedMap) and (comment := section.ca.items.get(key, [None] * 3)[2]):
        comment.column = 0
