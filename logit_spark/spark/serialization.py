"""Bytes that travel between the driver and executors, whose library versions may differ.

The libraries' own pickles name private modules that move between releases, so arrays go as raw buffers.
"""

import io
import pickle
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse


def _numpy_array(buffer: Any, dtype: str, shape: tuple[int, ...], transposed: bool) -> np.ndarray:
    array = np.frombuffer(buffer, dtype).reshape(shape)
    return array.T if transposed else array


def _repeated(value: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return np.broadcast_to(value, shape)


def _arrow_array(buffer: bytes) -> pa.Array:
    return pa.ipc.open_stream(buffer).read_next_batch().column(0)


def _sparse_matrix(arrays: tuple[np.ndarray, ...], shape: tuple[int, int]) -> sparse.csr_matrix:
    return sparse.csr_matrix(arrays, shape)


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, np.ndarray) and value.size > 1 and not any(value.strides):
            return _repeated, (value.flat[:1], value.shape)
        if isinstance(value, np.ndarray) and value.dtype != object:
            transposed = value.flags.f_contiguous and not value.flags.c_contiguous
            array = np.require(value.T if transposed else value, requirements="C")
            buffer = pickle.PickleBuffer(array.reshape(-1).view(np.uint8).data)
            return _numpy_array, (buffer, array.dtype.str, array.shape, transposed)
        if isinstance(value, np.generic):
            return type(value.item()), (value.item(),)
        if isinstance(value, sparse.csr_matrix):
            return _sparse_matrix, ((value.data, value.indices, value.indptr), value.shape)
        if isinstance(value, pa.Array):
            batch, sink = pa.record_batch([value], names=["values"]), pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, batch.schema) as writer:
                writer.write_batch(batch)
            return _arrow_array, (sink.getvalue().to_pybytes(),)
        return NotImplemented


def dumps(value: object, buffers: list[pickle.PickleBuffer] | None = None) -> bytes:
    """Pickle a value. If `buffers` is given, arrays' data goes there, and `loads` must be given it too."""
    file = io.BytesIO()
    _Pickler(file, protocol=5, buffer_callback=None if buffers is None else buffers.append).dump(value)
    return file.getvalue()


loads = pickle.loads
