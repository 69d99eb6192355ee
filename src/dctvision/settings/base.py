"""How settings are checked, and read from files."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from dctvision.base.errors import InputError, unknown
from dctvision.base.files import StrPath

RECIPES = Path(__file__).with_name("recipes")


def _parse_ratio(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    first, _, second = value.partition(":")
    try:
        return float(first) / float(second or 1)
    except (ValueError, ZeroDivisionError):
        raise ValueError("should be a ratio such as 5, 5:1 or 1:5") from None


def _parse_names(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Count = Annotated[int, Field(ge=1)]
Whole = Annotated[int, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
Weight = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, lt=1)]
Ratio = Annotated[float, BeforeValidator(_parse_ratio), Field(gt=0)]
Names = Annotated[list[str], BeforeValidator(_parse_names)]


class Settings(BaseModel):
    """A set of options. It cannot be changed once made, and unknown names are refused."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        defer_build=True,
        coerce_numbers_to_str=True,
    )

    @classmethod
    def load(cls, file: StrPath | None = None, /, **chosen: Any) -> Self:
        """Take the defaults, then a TOML file or a shipped recipe, then `chosen`."""
        chosen = {key: str(v) if isinstance(v, Path) else v for key, v in chosen.items()}
        try:
            return cls(**(_read(file) if file else {}) | chosen)
        except ValidationError as error:
            raise cls.explain(error) from None

    @classmethod
    def explain(cls, error: ValidationError) -> InputError:
        first = error.errors()[0]
        message = first["msg"].removeprefix("Value error, ").removeprefix("Input ")
        if first["type"] == "extra_forbidden":
            return unknown("setting", first["loc"][0], cls.model_fields)
        if not first["loc"]:
            return InputError(message)
        return InputError(f"{flag(str(first['loc'][0]))} is {first['input']!r}; it {message}.")

    def chosen(self) -> dict[str, Any]:
        """The settings that were given, rather than left to their defaults."""
        return self.model_dump(exclude_unset=True)

    def given_names(self) -> set[str]:
        """The names of the settings that were given a value other than None."""
        return {key for key, value in self.chosen().items() if value is not None}

    def but(self, **changes: Any) -> Self:
        """A copy with some settings changed."""
        return self.load(**self.chosen() | changes)

    @classmethod
    def part_of(cls, other: "Settings") -> Self:
        """Those of another object's given settings that this class has too."""
        return cls.load(**{k: v for k, v in other.chosen().items() if k in cls.model_fields})


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def recipe_names() -> list[str]:
    return sorted(file.stem for file in RECIPES.glob("*.toml"))


def _read(name: StrPath, seen: tuple[Path, ...] = ()) -> dict[str, Any]:
    """A file may start from another, or from a recipe, with `extends = "NAME"`."""
    file = (seen[-1].parent if seen else Path()) / name
    if not file.is_file():
        if str(name) not in recipe_names():
            raise unknown("settings file or recipe", str(name), recipe_names())
        file = RECIPES / f"{name}.toml"
    if file.resolve() in seen:
        raise InputError(f"{file} extends itself.")
    try:
        values = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{file} is not valid TOML in UTF-8: {error}.") from None
    values = {key.replace("-", "_"): value for key, value in values.items()}
    parent = values.pop("extends", None)
    return (_read(str(parent), (*seen, file.resolve())) if parent else {}) | values
