"""An output never replaces an input, and never lies where the next run would read it as one."""

import glob
import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase

from logit_spark.errors import OutputError
from logit_spark.storage.catalog import table_location
from logit_spark.storage.locations import locate
from logit_spark.storage.paths import disk_path, is_glob, is_hidden, is_uri, without_braces, without_origin


def input_names(inputs: Iterable[object]) -> Iterator[str]:
    """The paths and table names among the inputs, which may be DataFrames or lists too."""
    for item in [inputs] if isinstance(inputs, str | os.PathLike) else inputs:
        if isinstance(item, list | tuple):
            yield from input_names(item)
        elif isinstance(item, str | os.PathLike):
            yield os.fspath(item)


def refuse_overlap(place: str, inputs: Iterable[object], names: Collection[str]) -> None:
    """`names` are like those of the files that the output will hold. A single file has none."""
    output = parts(place)
    for name in input_names(inputs):
        for read in map(parts, _spellings(table_location(name) or name)):
            if read[: len(output)] == output and not (len(read) > len(output) and is_glob("/".join(read[1:]))):
                raise OutputError(f"Writing {place} would replace the input {name}. Choose another output.")
            if _would_read(read, output, names):
                raise OutputError(
                    f"{place} lies within the input {name}, and the next run would read it. Choose another output."
                )


def parts(path: str) -> list[str]:
    """A full path's store, and then its folders, so that two spellings of one place are equal."""
    if path.startswith("file:") or not is_uri(path):
        return ["file:", *filter(None, os.path.realpath(disk_path(path)).split("/"))]
    inner = without_origin(path)
    origin = re.sub(r"^s3[an]:", "s3:", path.removesuffix(inner))
    return [re.sub(r":\d+$", "", origin), *filter(None, inner.split("/"))]


def _spellings(name: str) -> set[str]:
    """An input in full. On a disk also what it matches now, since a match may be a link."""
    found = set()
    for path in {name, *without_braces(name)}:
        if re.match(r"(?!file:)[\w+.-]+://[^/]", path):
            found.add(path)
            continue
        with suppress(OSError):  # Reading it will say why.
            full = locate(path).path
            found.add(full)
            if parts(full)[0] == "file:":
                found |= {disk_path(path), *glob.glob(disk_path(path))}
    return found


def _would_read(read: list[str], output: list[str], names: Collection[str]) -> bool:
    """Whether a path or glob takes in the output, or one of its files."""
    for pattern, part in zip(read, output, strict=False):
        if part != pattern and (is_hidden(part) or not fnmatchcase(part, pattern)):
            return False
    if len(read) <= len(output):
        return not any(map(is_hidden, output[len(read) :]))
    is_partition = bool(names) and "=" in read[-1]
    return is_partition or any(fnmatchcase(name, read[-1]) for name in names)
