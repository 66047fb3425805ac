"""Where a path leads. A path with no scheme is on Spark's default file system."""

import os
import re
from typing import NamedTuple

from logit_spark.spark.session import is_connect, spark_is_given, spark_session
from logit_spark.storage.disk import DiskStore, MountStore
from logit_spark.storage.hadoop import HadoopStore
from logit_spark.storage.paths import disk_path, is_uri
from logit_spark.storage.server import ServerStore
from logit_spark.storage.store import Store


class Location(NamedTuple):
    """A store, and a path as that store spells it."""

    store: Store
    path: str


def locate(path: str) -> Location:
    """The place that Spark would read, by the most direct way that this process has to it."""
    if inner := mounted(path):
        return Location(MountStore(), inner)
    is_local = path.startswith("file:") or not is_uri(path)
    if is_local and not spark_is_given():
        return Location(DiskStore(), disk_path(path))
    # On Databricks, calls into Hadoop lack Unity Catalog's credentials.
    if is_connect(spark_session()) or "DATABRICKS_RUNTIME_VERSION" in os.environ:
        server = ServerStore()
        return Location(server, server.qualified(path))
    hadoop = HadoopStore(path)
    qualified = hadoop.qualified(path)
    return Location(DiskStore(), disk_path(path)) if qualified.startswith("file:") else Location(hadoop, qualified)


def mounted(path: str) -> str | None:
    """The path under Databricks' mounts, where this machine has them. Standard compute has no /dbfs."""
    inner = re.sub(r"^dbfs:/+", "/", path)
    if inner != path and not inner.startswith("/Volumes/"):
        inner = f"/dbfs{inner}"
    mount = re.match(r"/(Volumes|dbfs)(?=/)", inner)
    # macOS has a /Volumes too, which is an ordinary folder.
    is_databricks = "DATABRICKS_RUNTIME_VERSION" in os.environ or spark_is_given()
    return os.path.normpath(inner) if mount and is_databricks and os.path.isdir(mount[0]) else None
