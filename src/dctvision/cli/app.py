"""The program, and the arguments that its commands share."""

from typing import Annotated, Any

from cyclopts import App, Parameter

from dctvision.settings.base import Settings

app = App(
    name="dctvision",
    help="""Train image classifiers straight from JPEG coefficients, and test them across contexts.

    Example: dctvision train photos/ --out runs/first""",
    default_parameter=Parameter(consume_multiple=True, negative_iterable=()),
    result_action="return_value",
    help_format="plaintext",  # Markdown takes a fifth of the start-up time to import.
)
FLAT = Parameter(name="*")
DATA = Parameter(help="Images: a folder, a CSV manifest, an archive, a pattern of shards or a URL.")
Data = Annotated[str, DATA]  # A `Path` would fold the two slashes of a URL into one.
Model = Annotated[
    str, Parameter(help="A folder that `train` wrote, a timm model or export, or a checkpoint.")
]
File = Annotated[str | None, Parameter(help="A TOML file of settings, or a recipe's name.")]
Switch = Annotated[bool, Parameter(negative=())]
Overwrite = Annotated[Switch, Parameter(help="Replace the output if it exists.")]


def given(options: Settings | None) -> dict[str, Any]:
    return options.chosen() if options else {}
