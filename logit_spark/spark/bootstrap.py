"""Carries this package to executors inside the UDF, so that they need not have it installed.

This works alike on classic Spark, Spark Connect and serverless compute, and changes nothing in the session.
"""

import json
import zlib
from collections.abc import Callable, Iterator
from functools import cache, partial
from importlib.resources import files
from importlib.resources.abc import Traversable

import pyarrow as pa

from logit_spark.spark import serialization
from logit_spark.spark.limits import fits_in_plan, require_room_in_plan

_DRIVER_ONLY = {"cli", "export", "ml", "report", "__pycache__"}


def _sources(folder: Traversable, package: str) -> Iterator[tuple[str, str]]:
    for entry in folder.iterdir():
        if entry.is_dir() and entry.name not in _DRIVER_ONLY:
            yield from _sources(entry, f"{package}.{entry.name}")
        elif entry.name.endswith(".py"):
            yield f"{package}.{entry.name.removesuffix('.py')}", entry.read_text("utf-8")


@cache
def _archive() -> bytes:
    return zlib.compress(json.dumps(dict(_sources(files("logit_spark"), "logit_spark"))).encode(), 1)


def _payload(function: Callable[..., Iterator]) -> bytes:
    """The function, pickled. A model too wide for a plan is compressed, since most coefficients are often 0."""
    payload = serialization.dumps(function)
    if not fits_in_plan(len(payload)):
        compressed = pa.compress(payload, "zstd", asbytes=True)
        payload = serialization.dumps(partial(_run_compressed, compressed, len(payload)))
        require_room_in_plan(len(payload))
    return payload


def _run_compressed(compressed: bytes, size: int, batches: Iterator) -> Iterator:
    return serialization.loads(pa.decompress(compressed, size, "zstd"))(batches)


def on_workers(function: Callable[..., Iterator]) -> Callable[..., Iterator]:
    """Wrap a picklable function of an iterator of batches for `mapInArrow`, `mapInPandas` or a pandas UDF."""
    archive, payload = _archive(), _payload(function)

    # Spark pickles a nested function by value. It must use no name from this module.
    def run(batches):  # type: ignore[no-untyped-def]
        import gc
        import importlib.util
        import json
        import pickle
        import re
        import sys
        import zlib

        class Importer:
            def __init__(self) -> None:
                self.shipped, self.sources = archive, json.loads(zlib.decompress(archive))

            def find_spec(self, name: str, path: object = None, target: object = None) -> object:
                is_package = f"{name}.__init__" in self.sources
                if is_package or name in self.sources:
                    return importlib.util.spec_from_loader(name, self, is_package=is_package)  # type: ignore[arg-type]
                return None

            def create_module(self, spec: object) -> None:
                return None

            def exec_module(self, module):  # type: ignore[no-untyped-def]
                name = module.__name__
                source = self.sources.get(f"{name}.__init__") or self.sources[name]
                exec(compile(source, name, "exec"), module.__dict__)

        # A reused worker may hold another release, from an install or from an earlier driver.
        is_new = getattr(getattr(sys.modules.get("logit_spark"), "__loader__", None), "shipped", None) != archive
        if is_new:
            for name in [name for name in sys.modules if name.partition(".")[0] == "logit_spark"]:
                del sys.modules[name]
            others = [finder for finder in sys.meta_path if not hasattr(finder, "shipped")]
            sys.meta_path[:] = [Importer(), *others]  # type: ignore[list-item]
        task = pickle.loads(payload)
        if is_new:
            # Spark collects garbage after every task. Searching pandas and SciPy for it would take half of a pass.
            gc.collect()
            gc.freeze()
        # Before each task, Spark 3.5 has every cached importer of its own archives read their index again.
        for path in [path for path in sys.path_importer_cache if re.search("pyspark.zip|spark-core", str(path))]:
            sys.path_importer_cache.pop(path, None)
        yield from task(batches)

    return run
