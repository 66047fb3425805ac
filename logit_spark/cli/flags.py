"""Flags and TOML keys, made from the options' one definition."""

import csv
import tomllib
from collections.abc import Callable, Collection, Iterable
from dataclasses import Field, fields
from functools import wraps
from pathlib import Path
from typing import Any

import click

from logit_spark.errors import OptionError, suggestion
from logit_spark.options import Options, ReadOptions

Command = Callable[..., None]

data = click.argument("data", nargs=-1, required=True)
model = click.option("--model", "model_path", required=True, metavar="DIR", help="The model's folder")
overwrite = click.option("--overwrite", is_flag=True, help="Replace earlier output")
as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON")
_config = click.option("--config", metavar="FILE", help="A TOML file of options. Flags win over it")


def options_of(kind: type[ReadOptions], without: Collection[str] = ()) -> Callable[[Command], Command]:
    """Give a command `--config` and a flag for each option. It gets what was given, unparsed, as `options`."""
    offered = {option.name: option for option in fields(kind) if option.name not in without}

    def decorate(command: Command) -> Command:
        @wraps(command)
        def with_options(config: str | None, **arguments: Any) -> None:
            flags = {name: _take(option, arguments) for name, option in offered.items()}
            given = {name: value for name, value in flags.items() if value is not None}
            command(options=(_read_config(config, offered) if config else {}) | given, **arguments)

        decorated: Command = with_options
        for flag in reversed([flag for option in offered.values() for flag in _flags(option)]):
            decorated = flag(decorated)
        return _config(decorated)

    return decorate


def items(values: Iterable[str]) -> list[str]:
    """The items of a list flag, which may be repeated, and quotes a comma as CSV does."""
    return [item for row in csv.reader(values, skipinitialspace=True) for item in row or [""]]


def _spelling(option: Field) -> str:
    return option.name.replace("_", "-")


def _is_switch(option: Field) -> bool:
    return option.type in (bool, bool | None)


def _flags(option: Field) -> list[Callable[[Command], Command]]:
    flag, text = f"--{_spelling(option)}", option.metadata["help"]
    if option.default not in (None, "", ()):
        default = option.default[0] if isinstance(option.default, tuple) else option.default
        text += f"  [default: {str(default).lower()}]"
    if not _is_switch(option):
        metavar = "A,B" if option.metadata["is_list"] else "VALUE"
        return [click.option(flag, multiple=True, metavar=metavar, help=text)]
    return [
        click.option(flag, multiple=True, type=bool, is_flag=False, flag_value=True, metavar="[true|false]", help=text),
        click.option(f"--no-{_spelling(option)}", is_flag=True, hidden=True),
    ]


def _take(option: Field, arguments: dict[str, Any]) -> Any:
    """Remove an option's flags from `arguments`, and return its value. Only a list's flag may be repeated."""
    values = list(arguments.pop(option.name))
    if arguments.pop(f"no_{option.name}", False):
        values.append(False)
    if not values:
        return None
    if option.metadata["is_list"]:
        return items(values)
    if len(values) > 1:
        raise OptionError(f"--{_spelling(option)} is given {len(values)} times. Give it once.")
    return values[0]


def _read_config(path: str, offered: Collection[str]) -> dict[str, Any]:
    from logit_spark.storage.paths import is_uri
    from logit_spark.storage.writers import read_file

    try:
        # A plain path is the driver's own, since spark-submit's --files puts the file there.
        uri = path if is_uri(path) else Path(path).expanduser().absolute().as_uri()
        config = tomllib.loads(read_file(uri).decode("utf-8-sig"))
    except OSError:
        raise OptionError(f"The config file {path} does not exist, or cannot be opened.") from None
    except ValueError as error:
        raise OptionError(f"{path} is not valid TOML: {error}") from None
    for key in config:
        if key not in offered:
            is_of_fit = key in (option.name for option in fields(Options))
            hint = "Remove it, or use a file of this command's own." if is_of_fit else suggestion(key, offered)
            raise OptionError(f"{path} has {key!r}, which is not an option of this command. {hint}")
    return config
