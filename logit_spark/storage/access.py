"""How this process gets at a place to write there: by itself where it can, else through Spark's server."""

import os
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from logit_spark.errors import LogitSparkError, OptionError
from logit_spark.spark.session import is_connect, spark_is_given, spark_session
from logit_spark.storage import objects
from logit_spark.storage.disk import DiskStore, MountStore
from logit_spark.storage.hadoop import HadoopStore
from logit_spark.storage.journal import draft_inside
from logit_spark.storage.locations import Location, locate, mounted
from logit_spark.storage.paths import ancestors, disk_path, is_uri
from logit_spark.storage.server import ServerStore
from logit_spark.storage.store import WritableStore


def for_driver(path: str) -> Location:
    """The place of what the driver itself reads and writes: a model, a report, an export or a decision."""
    if inner := mounted(path):
        return Location(MountStore(), inner)
    uri = path if is_uri(path) else _on_default_file_system(path)
    if uri is None or uri.startswith("file:"):
        return Location(DiskStore(), disk_path(path))
    return _direct(uri.rstrip("/")) or locate(uri)


def for_rows(path: str) -> Location:
    """The place of what Spark writes. The store is writable only if this process sees the same files as Spark."""
    found = locate(path)
    if isinstance(found.store, WritableStore):
        return _real(found)
    if found.path.startswith("file:"):
        ours: Location | None = _real(Location(DiskStore(), disk_path(found.path)))
    else:
        ours = _direct(found.path)
    return ours if ours and _is_shared(ours) else found


def for_output(path: str) -> Location:
    """As `for_driver`, but past any link, which is to stay a link."""
    return _real(for_driver(path))


def in_full(path: str) -> str:
    """A spelling of a model's path that means the same place in any working folder and any session."""
    store, place = for_driver(path)
    return Path(place).as_uri() if type(store) is DiskStore else place


def _real(location: Location) -> Location:
    return location._replace(path=os.path.realpath(location.path)) if location.path.startswith("/") else location


def _on_default_file_system(path: str) -> str | None:
    """The URI of a plain path, if the user's session has a remote default file system."""
    local = disk_path(path)
    is_workspace = local.startswith("/Workspace/") and os.path.isdir("/Workspace")  # Databricks mounts it.
    if is_workspace or not spark_is_given() or _is_executor():
        return None
    uri = locate(path).path
    if not is_uri(uri) or uri.startswith("file:"):
        return None
    if os.path.isfile(local) or os.path.exists(f"{local}/model.json"):
        raise OptionError(
            f"{path} is on the driver's disk, but in this session a plain path is on Spark's default file system. "
            f"Write file:{local} for the one, or {uri} for the other."
        )
    return uri


def _is_executor() -> bool:
    """A user's function may load a model on an executor, where there can be no session."""
    tasks = sys.modules.get("pyspark.taskcontext")
    return tasks is not None and tasks.TaskContext.get() is not None


def _direct(uri: str) -> Location | None:
    """The first way to a URI that works without Spark's server. Where Spark is the only way, its error is raised."""
    scheme = uri.partition(":")[0]
    ways: list[Callable[[str], Location | None]] = [_through_hadoop]
    if scheme in objects.SCHEMES:
        # s3a is Hadoop's own spelling, and its endpoint and keys are in Spark's settings.
        ways.insert(1 if spark_is_given() or scheme == "s3a" else 0, _through_arrow)
    failures = []
    for way in ways:
        try:
            if location := way(uri):
                location.store.kind(location.path)
                return location
        except (OSError, LogitSparkError) as error:
            failures.append(error)
    if spark_is_given() and isinstance(locate(uri).store, ServerStore):
        return None
    raise failures[0]


def _through_hadoop(uri: str) -> Location | None:
    if is_connect(spark_session()):
        return None
    store = HadoopStore(uri)
    return Location(store, store.qualified(uri))


def _through_arrow(uri: str) -> Location:
    return Location(objects.ObjectStore(uri), uri)


def _is_shared(location: Location) -> bool:
    """Whether Spark finds a file of ours. The client and the server may each have a disk of their own."""
    store, folder = location
    assert isinstance(store, WritableStore)
    try:
        if store.has_folders:
            folder = next(each for each in ancestors(folder) if store.kind(each or "/") == "folder")
        probe = draft_inside(folder, uuid.uuid4().hex)
        try:
            if store.has_folders:
                store.make_private(probe)
            store.write(f"{probe}/probe", b"probe")
            return ServerStore().read(store.for_spark(f"{probe}/probe")) == b"probe"
        finally:
            with suppress(OSError):
                store.delete(probe)
    except Exception:  # Each store refuses in its own way.
        return False
