"""Write docs/reference.md from the docstrings and the settings: python docs/make_reference.py"""

import ast
import inspect
import re
import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, get_args, get_origin, get_type_hints

from pydantic.fields import FieldInfo

import dctvision as dv
from dctvision.cli.main import app
from dctvision.models.classifier import Classifier
from dctvision.settings.base import Settings, flag
from dctvision.transforms.ops.registry import Operation
from dctvision.workflows.predict import Prediction

PAGE = Path(__file__).with_name("reference.md")
INTRODUCTION = """\
# Reference

This page lists every command, option and public name. `python docs/make_reference.py` writes it
from the code's docstrings, so change those and not this file. The [glossary](glossary.md) explains
the terms."""
COMMANDS = """\
`DATA` is [any set of images](data.md), and `SETTINGS` a [settings file](runs.md#settings-files) or
a recipe. `--overwrite` lets a command [replace its output](runs.md#what-is-replaced). The `OPTIONS`
are [listed below](#options)."""
OPTIONS = """\
In Python, an option is a keyword of the command's call, and in a settings file it is a key:
`--batch-size 32` is `batch_size=32`. Where a call's description names a class such as
`TrainSettings`, it means these options. A switch has a negative form, such as `--no-pretrained`.
Where no default is shown, the option is unset, or its description says how it is chosen."""
TOPICS = {
    "Data and loading": "Dataset Loader Crop View Policy decode load_image read_jpeg Jpeg",
    "Tiles and mixing": "to_rgb from_rgb mixup cutmix",
    "Models": "create_model load_model convert",
    "Commands as calls": "train evaluate predict embed export split audit infer_contexts compare"
    " preview bench demo",
    "Measuring shift": "non_iid_index measure_shift",
    "Errors": "InputError ImageError",
}
RETURNED = {"Models": [Classifier], "Commands as calls": [Prediction]}
"""Types that users meet as results, and never make themselves."""
# Members that other parts of the library use, and that are no promise to users.
INTERNAL = set(
    "aliases blueprint column_called convolutional grid reads require_classes require_labels stages"
    " record table top with_column with_splits".split()
)


def page() -> str:
    parts = [INTRODUCTION, *commands(), *options(), *public_names(), *operations(), *algebra()]
    return "\n\n".join(filter(None, parts)) + "\n"


def commands() -> Iterator[str]:
    yield from ("## Commands", COMMANDS)
    for name, function in _commands().items():
        yield from (f"### dctvision {name}", f"```text\n{_usage(name, function)}\n```")
        text = re.sub(r"(?<=: )(dctvision .*)", r"`\1`", inspect.getdoc(function) or "")
        yield from _described(text, partial(_argument, function))


def options() -> Iterator[str]:
    """Each option stands once, beside the others of its heading that the same commands take."""
    takers: dict[tuple[type[Settings], str], list[str]] = defaultdict(list)
    for command, function in _commands().items():
        for settings in get_args(get_type_hints(function).get("options"))[:1]:
            for name in settings.model_fields:
                owner = next(c for c in settings.__mro__ if name in inspect.get_annotations(c))
                takers[owner, name].append(f"`{command}`")
    headings: dict[str, dict[str, list[list[str]]]] = defaultdict(lambda: defaultdict(list))
    for (owner, name), names in takers.items():
        field, text = owner.model_fields[name], dict(_members(owner)).get(name, "")
        row = [f"`{flag(name)}{_choices(field)}`", _default(field), text]
        headings[vars(owner).get("heading", "Other")][", ".join(names)].append(row)
    yield from ("## Options", OPTIONS)
    for heading in sorted(headings, key=lambda each: (each == "Other", each)):
        yield f"### {heading} options"
        for names, rows in headings[heading].items():
            yield from (f"For {names}:", _table(["Option", "Default", "Meaning"], rows))


def public_names() -> Iterator[str]:
    """A name that `TOPICS` lacks is listed at the end, so that none goes missing."""
    others = set(dv.__all__) - {"ops", "dct", *" ".join(TOPICS.values()).split()}
    for topic, names in (TOPICS | {"Other names": " ".join(sorted(others))}).items():
        yield f"## {topic}" if names else ""
        for name in names.split():
            yield from _entry(f"dv.{name}", getattr(dv, name))
        for kind in RETURNED.get(topic, ()):
            yield from _entry(kind.__name__, kind)


def operations() -> Iterator[str]:
    yield from ("## Operations", inspect.getdoc(dv.ops) or "")
    yield "A policy spells their names with hyphens, and Python with underscores."
    yield from _entry("dv.ops.NAME", Operation.__call__)
    found = [each for _, each in inspect.getmembers(dv.ops) if isinstance(each, Operation)]
    yield _table(["Name", "What it does"], ([f"`{op.name}`", op.__doc__ or ""] for op in found))


def algebra() -> Iterator[str]:
    yield from ("## Block algebra", inspect.getdoc(dv.dct) or "")
    for name in dv.dct.__all__:
        yield from _entry(f"dv.dct.{name}", getattr(dv.dct, name))


def _commands() -> dict[str, Any]:
    return {name: app[name].default_command for name in sorted(app) if name[0] != "-"}


def _argument(command: Callable[..., Any], name: str) -> str:
    parameter = inspect.signature(command).parameters[name]
    return flag(name) if parameter.kind == parameter.KEYWORD_ONLY else name.upper()


def _usage(name: str, command: Callable[..., Any]) -> str:
    words = ["dctvision", name]
    for each in inspect.signature(command).parameters.values():
        word = "OPTIONS" if each.name == "options" else _argument(command, each.name)
        if word.startswith("--") and each.default is not False:
            word += f" {each.name.upper()}"
        word += "..." * (each.kind == each.VAR_POSITIONAL)
        words.append(word if each.default is each.empty else f"[{word}]")
    return " ".join(words)


def _choices(field: FieldInfo) -> str:
    kinds = [field.annotation, *get_args(field.annotation)]
    return "".join(" " + "|".join(get_args(k)) for k in kinds if get_origin(k) is Literal)


def _default(field: FieldInfo) -> str:
    if isinstance(field.default, bool):
        return "On" if field.default else "Off"
    return "" if field.default in (None, []) else f"`{field.default}`"


def _entry(title: str, thing: Any) -> Iterator[str]:
    yield f"### {title}"
    if title.startswith("dv.") and (call := _call(title, _syntax(thing))):
        yield f"```py\n{call}\n```"
    text = inspect.getdoc(thing) or ""
    yield from _described(text if title.startswith("dv.") else text.partition("Args:")[0])
    if inspect.isclass(thing):
        owners = [each for each in thing.__mro__ if each.__module__.startswith("dctvision.")]
        members = {name: text for owner in owners[::-1] for name, text in _members(owner)}
        rows = [[f"`{name}`", text] for name, text in members.items() if _is_public(name)]
        yield _table(["Member", "Meaning"], rows)


def _is_public(member: str) -> bool:
    return member[0] != "_" and member.partition("(")[0] not in INTERNAL


@cache
def _syntax(thing: Any) -> Any:
    return ast.parse(textwrap.dedent(inspect.getsource(inspect.unwrap(thing)))).body[0]


def _call(name: str, node: Any) -> str:
    """How a function is called or a class is made, without the types."""
    if isinstance(node, ast.FunctionDef):
        for each in ast.walk(node.args):
            if isinstance(each, ast.arg):
                each.annotation = None
        arguments = re.sub(r"^self(, )?", "", ast.unparse(node.args))
    elif made := [each for each in node.body if getattr(each, "name", "") == "__init__"]:
        return _call(name, made[0])
    elif fields := [each for each in node.body if isinstance(each, ast.AnnAssign) and each.value]:
        arguments = ", ".join(f"{ast.unparse(f.target)}={ast.unparse(f.value)}" for f in fields)
    else:
        return ""
    return textwrap.fill(f"{name}({arguments})", 96, subsequent_indent="    ")


def _members(kind: type) -> Iterator[tuple[str, str]]:
    """The fields, attributes and methods of a class that have a docstring, and its first part."""
    body = _syntax(kind).body
    made = [line for each in body if getattr(each, "name", "") == "__init__" for line in each.body]
    for line, after in pairwise([*body, *made, None]):
        if isinstance(line, ast.FunctionDef) and (text := ast.get_docstring(line)):
            name = line.name if line.decorator_list else _call(line.name, line)
            yield name, text.partition("\n\n")[0]
        elif isinstance(line, ast.Assign | ast.AnnAssign):
            target = line.target if isinstance(line, ast.AnnAssign) else line.targets[0]
            if isinstance(after, ast.Expr) and isinstance(after.value, ast.Constant):
                yield ast.unparse(target).removeprefix("self."), str(after.value.value)


def _described(docstring: str, spell: Callable[[str], str] = str) -> Iterator[str]:
    """A docstring's text, and its `Args` as a table."""
    text, _, arguments = docstring.partition("Args:\n")
    found = re.findall(r"^    (\w+): (.*(?:\n {8}.*)*)", arguments, re.MULTILINE)
    yield text.strip()
    yield _table(["Argument", "Meaning"], ([f"`{spell(name)}`", text] for name, text in found))


def _table(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = [
        "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in row) + " |"
        for row in [header, *rows]
    ]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]]) if lines[1:] else ""


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
