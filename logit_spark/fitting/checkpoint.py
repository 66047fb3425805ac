"""Keeps a fit's best points after every pass, so that a fit whose driver died can resume."""

import hashlib
import io
import json
import logging
import zipfile
from dataclasses import fields

import numpy as np

from logit_spark.engine.envelope import Fingerprint
from logit_spark.errors import OptionError
from logit_spark.options import Options
from logit_spark.storage.writers import read_file, write_file

log = logging.getLogger("logit_spark")

# These change the way to the optimum, and not the optimum.
_FREE_TO_CHANGE = {"tol", "max_iter", "allow_unconverged", "sample_rows", "warm_start", "checkpoint"}
_FREE_TO_CHANGE |= {"num_partitions", "aggregation_depth"}


class Checkpoint:
    """The saved points of one fit. It refuses those of other data or options."""

    def __init__(self, options: Options, fingerprint: Fingerprint) -> None:
        self._path = f"{str(options.checkpoint).rstrip('/')}/checkpoint.npz"
        chosen = {each.name: repr(getattr(options, each.name)) for each in fields(options)}
        chosen = {name: value for name, value in chosen.items() if name not in _FREE_TO_CHANGE}
        self._identity = {
            "data": f"{fingerprint.rows} {fingerprint.hash}",
            "options": hashlib.sha256(json.dumps(chosen, sort_keys=True).encode()).hexdigest(),
        }
        self._points = self._read()
        self._values: dict[int, float] = {}
        self._stage = 0

    def begin(self, points: list[np.ndarray]) -> list[np.ndarray]:
        """Start a fit's next batch of problems. Returns their saved points, or else the given ones."""
        self._stage, self._values = self._stage + 1, {}
        saved = [self._points.get(f"{self._stage}.{number}", point) for number, point in enumerate(points)]
        return [old if old.shape == new.shape else new for old, new in zip(saved, points, strict=True)]

    def record(self, evaluated: dict[int, tuple[float, np.ndarray]]) -> None:
        """Save each problem's point, if its objective is the lowest so far."""
        for number, (value, point) in evaluated.items():
            if value <= self._values.get(number, np.inf):
                self._values[number], self._points[f"{self._stage}.{number}"] = value, point
        file = io.BytesIO()
        np.savez(file, **self._identity, **self._points)  # type: ignore[arg-type]
        write_file(self._path, file.getvalue(), overwrite=True)

    def _read(self) -> dict[str, np.ndarray]:
        try:
            saved = dict(np.load(io.BytesIO(read_file(self._path)), allow_pickle=False))
        except FileNotFoundError:
            return {}
        except (ValueError, EOFError, zipfile.BadZipFile):
            raise OptionError(f"{self._path} is damaged, or is not a checkpoint. Delete it.") from None
        for part, value in self._identity.items():
            if str(saved.pop(part, None)) != value:
                raise OptionError(
                    f"The checkpoint {self._path} is of a fit with other {part}. Delete it, or name another."
                )
        log.info("Resuming from %s.", self._path)
        return saved
