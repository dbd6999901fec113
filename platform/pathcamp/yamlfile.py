"""YAML with every scalar left as text, so that labels such as `no`, `01` and `1.10` stay as written."""

from itertools import count

import yaml

from pathcamp.errors import InputError

MAX_DEPTH = 16
MAX_VALUES = 20_000

Parsed = str | None | list["Parsed"] | dict[str, "Parsed"]


def parse_yaml(text: str, origin: str) -> Parsed:
    """`origin` names the text in errors."""
    values = count()

    def convert(node: yaml.Node, depth: int) -> Parsed:
        where = f"{origin}, line {node.start_mark.line + 1}"
        if depth > MAX_DEPTH or next(values) > MAX_VALUES:
            raise InputError(f"{where}: more than {MAX_DEPTH} levels or {MAX_VALUES:,} values")
        if isinstance(node, yaml.ScalarNode):
            return None if node.style is None and node.value in ("", "~", "null") else str(node.value)
        if isinstance(node, yaml.SequenceNode):
            return [convert(item, depth + 1) for item in node.value]
        mapping: dict[str, Parsed] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode) or key.value in mapping:
                fault = f"{key.value!r} is given twice" if isinstance(key, yaml.ScalarNode) else "a key must be text"
                raise InputError(f"{origin}, line {key.start_mark.line + 1}: {fault}")
            mapping[key.value] = convert(value, depth + 1)
        return mapping

    try:
        root = yaml.compose(text, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{origin}{line}: not valid YAML: {error.problem}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{origin}: not valid YAML: {str(error).splitlines()[0]}") from None
    except RecursionError:
        raise InputError(f"{origin}: more than {MAX_DEPTH} levels") from None
    return None if root is None else convert(root, 0)
