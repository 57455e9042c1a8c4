"""YAML as people type it, for maps and configs. An unquoted value stays text until it is interpreted."""

import math
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

MAX_BYTES = 1_000_000
MAX_DEPTH = 16
MAX_VALUES = 100_000
WORDS = {
    **dict.fromkeys(["true", "yes", "on"], True),
    **dict.fromkeys(["false", "no", "off"], False),
    **dict.fromkeys(["null", "none", "~", ""]),
}


class YamlError(ValueError):
    """The message names the file, the line and the fix."""


class Plain(str):
    """A value that was written without quotes."""


def interpret(value: Any) -> Any:
    """Turn each unquoted value into the null, boolean or finite number that it spells, if it spells one."""
    if isinstance(value, dict):
        return {key: interpret(item) for key, item in value.items()}
    if isinstance(value, list):
        return [interpret(item) for item in value]
    if not isinstance(value, Plain):
        return value
    for number in (int, float):
        with suppress(ValueError, OverflowError):
            if math.isfinite(number(value)):
                return number(value)
    return WORDS.get(value.lower(), str(value))


def read_mapping(file: Path) -> dict[str, Any]:
    try:
        with file.open("rb") as stream:
            text = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise YamlError(f"can't read {file}: {error.strerror}") from None
    if len(text) > MAX_BYTES:
        raise YamlError(f"{file} is over the limit of {MAX_BYTES:,} bytes")
    content = parse(text, str(file))
    if not isinstance(content, dict):
        raise YamlError(f"{file} must hold lines of `key: value`, with a space after the colon")
    return content


def parse(text: str | bytes, source: str) -> Any:
    """Dicts, lists and strings. No tag is ever acted on."""
    values = iter(range(MAX_VALUES))

    def refuse(node: yaml.Node, problem: str) -> YamlError:
        return YamlError(f"{source}, line {node.start_mark.line + 1}: {problem}")

    def build(node: yaml.Node, depth: int) -> Any:
        if depth > MAX_DEPTH or next(values, None) is None:
            raise refuse(node, f"over the limit of {MAX_DEPTH} levels or {MAX_VALUES:,} values")
        if isinstance(node, yaml.ScalarNode):
            return node.value if node.style else Plain(node.value)
        if isinstance(node, yaml.SequenceNode):
            return [build(item, depth + 1) for item in node.value]
        mapping = {}
        for key, item in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise refuse(key, "a key must be a name")
            if key.value in mapping:
                raise refuse(key, f"'{key.value}' is set twice; keep one")
            mapping[key.value] = build(item, depth + 1)
        return mapping

    try:
        root = yaml.compose(text, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = "a tab; use spaces" if "'\\t'" in str(error.problem) else error.problem
        begun = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
        raise YamlError(f"{source}, line {line}: broken YAML: {problem}{begun}") from None
    except yaml.YAMLError:
        raise YamlError(f"{source} is not UTF-8 text; save it as UTF-8") from None
    except RecursionError:
        raise YamlError(f"{source} is over the limit of {MAX_DEPTH} levels") from None
    return None if root is None else build(root, 0)


class _Writer(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        is_ambiguous = data != "none" and interpret(Plain(data)) != data
        return self.represent_scalar("tag:yaml.org,2002:str", data, style="'" if is_ambiguous else None)


_Writer.add_representer(str, _Writer.represent_str)


def write(settings: dict[str, Any]) -> str:
    """YAML that `parse` and `interpret` read back to the same settings."""
    return yaml.dump(settings, Dumper=_Writer, sort_keys=False, allow_unicode=True)
