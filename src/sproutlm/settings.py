"""What all settings classes share. Each class lives beside the code it configures."""

import re
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator
from pydantic_core import ErrorDetails

from sproutlm.errors import UserError

# DVC cannot depend on null, so a path setting is switched off by naming this committed file.
NO_PATH = Path("data/none")

OptionalPath = Annotated[Path | None, AfterValidator(lambda path: None if path == NO_PATH else path)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Share = Annotated[float, Field(ge=0, lt=1)]


class Settings(BaseModel):
    """One section of params.yaml, which documents every field."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _refuse_booleans_as_numbers(cls, value: Any, info: ValidationInfo) -> Any:
        kind = cls.model_fields[str(info.field_name)].annotation
        if isinstance(value, bool) and not {bool, True} & {kind, *get_args(kind)}:
            raise ValueError("should not be true or false")
        return value


S = TypeVar("S", bound=Settings)


def parse(kind: type[S], values: Any, section: str = "") -> S:
    """Validate `values`. The error gives each wrong key, its value and what is allowed."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        problems = [_describe(kind, problem, section) for problem in error.errors()]
        raise UserError("\n  ".join(["params.yaml has a wrong setting:", *problems])) from None


def _describe(kind: type[Settings], problem: ErrorDetails, section: str) -> str:
    key = ".".join(filter(None, [section, *map(str, problem["loc"])]))
    if problem["type"] == "missing":
        return f"{key} is missing"
    if problem["type"] == "extra_forbidden":
        return f"{key} = {problem['input']!r}: unknown key; allowed: {', '.join(_keys_at(kind, problem['loc'][:-1]))}"
    message = re.sub("^(Value error,|Input) ", "", problem["msg"])
    if problem["type"] == "value_error" and isinstance(problem["input"], dict):
        return f"{key}: {message}" if key else message  # a rule across several keys, which it names itself
    return f"{key} = {problem['input']!r}: {message}"


def _keys_at(kind: Any, location: tuple[int | str, ...]) -> list[str]:
    for part in location:
        fields = getattr(kind, "model_fields", None)
        kind = fields[part].annotation if fields else get_args(kind)[-1]  # else the items of a list or a dict
    return list(kind.model_fields)
