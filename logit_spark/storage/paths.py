"""How paths, URIs and globs are spelt."""

import os
import re
from urllib.parse import unquote, urlsplit

_ORIGIN = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+:(?://[^/]*|(?=/))")
_GLOB_MARK = re.compile(r"[\\*?\[\]{}]")


def is_uri(path: str) -> bool:
    """Whether a path starts with a scheme, as `hdfs://host/data` does."""
    return _ORIGIN.match(path) is not None


def without_origin(path: str) -> str:
    """`/data` for `hdfs://host/data`. Hadoop's paths are not percent-encoded, so nothing is decoded."""
    origin = _ORIGIN.match(path)
    return path[origin.end() :] if origin else path


def uri_path(uri: str) -> str:
    """The path within a percent-encoded URI, such as Spark's `_metadata.file_path`."""
    return unquote(urlsplit(uri).path)


def disk_path(path: str) -> str:
    """The absolute form of a plain path or a file: URI."""
    if path.startswith("file:"):
        path = re.sub(r"^file:(//(localhost)?(?=/))?", "", path)
        path = path if os.path.exists(path) else unquote(path)
    return os.path.abspath(os.path.expanduser(path))


def ancestors(path: str) -> list[str]:
    """The path and each folder above it, the nearest first. The top of a store has no final slash."""
    found = [path.rstrip("/")]
    while without_origin(found[-1]):
        found.append(found[-1].rpartition("/")[0])
    return found


def is_hidden(name: str) -> bool:
    """Whether Spark skips a file or folder of this name when it reads a table."""
    return name.startswith(".") or name.endswith("._COPYING_") or (name.startswith("_") and "=" not in name)


def is_glob(path: str) -> bool:
    """Whether a path has a character that is special in a glob."""
    return _GLOB_MARK.search(without_origin(path)) is not None


def escaped(path: str) -> str:
    """The Hadoop glob that matches this path alone."""
    inner = without_origin(path)
    return path.removesuffix(inner) + _GLOB_MARK.sub(r"\\\g<0>", inner)


def loosely(path: str) -> str:
    """A glob that matches this path on every store, though each escapes in its own way. It may match others too."""
    inner = without_origin(path)
    return path.removesuffix(inner) + _GLOB_MARK.sub("?", inner)


def without_braces(pattern: str) -> list[str]:
    """A glob for each choice: `{a,b}/*` gives `a/*` and `b/*`."""
    braces = re.search(r"\{([^{}]*)\}", pattern)
    if not braces:
        return [pattern]
    choices = (pattern.replace(braces[0], choice, 1) for choice in braces[1].split(","))
    return [each for choice in choices for each in without_braces(choice)]


def parent(path: str) -> str:
    """The folder that holds a path."""
    return path.rpartition("/")[0]


def base_name(path: str) -> str:
    """The last part of a path."""
    return path.rpartition("/")[2]


def is_visible(relative: str) -> bool:
    """Whether a reader of a folder sees this path below it."""
    return not any(map(is_hidden, relative.split("/")))


def table_root(folder: str) -> str:
    """`scores` for `scores/date=D`: the nearest folder that is no partition."""
    return next(each for each in ancestors(folder) if "=" not in base_name(each))
