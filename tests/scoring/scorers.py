"""A model's scores of some rows, by each way that there is to get them."""

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa

from tests.scoring.awkward import matrix


def from_sql_columns(scored, model):
    """The SQL export has a column for each class, where `transform` has arrays."""
    scored = scored.sort_values("row_id", ignore_index=True)
    for role in ("margin", "probability") if model.family.has_margin_per_class else ():
        scored[role] = list(scored.filter(like=f"{role}_").to_numpy(float))
    return scored


def in_duckdb(query, rows):
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    connection.register("data", rows)
    connection.execute("SET TimeZone = 'Australia/Adelaide'")
    return connection.execute(query).df()


def in_onnxruntime(model, rows):
    import onnx
    import onnxruntime

    graph = model.export("onnx")
    onnx.checker.check_model(graph, full_check=True)
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    feeds = {each.name: as_tensor(rows[each.name], each.type == "tensor(string)") for each in session.get_inputs()}
    names = [each.name for each in session.get_outputs()]
    scores = pd.DataFrame(dict(zip(names, map(list, session.run(None, feeds)), strict=True)))
    return scores.replace({"prediction": {"(missing)": None}})


def as_tensor(column, is_text):
    """As the manual says that each type is given."""
    if is_text:
        return column.astype(object).map(lambda cell: "(missing)" if pd.isna(cell) else str(cell)).to_numpy(object)
    if pa.types.is_duration(kind := pa.array(column, from_pandas=True).type):
        column = column.dt.total_seconds()
    elif pa.types.is_temporal(kind):
        column = (pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
    return np.asarray(matrix(column), float)
