"""A model as an ONNX graph from its raw columns, in double precision."""

from os import PathLike

import numpy as np
import onnx

from logit_spark.expressions.exporting import refuse, refuse_long_codes
from logit_spark.expressions.onnx_graph import Graph, Tensor
from logit_spark.expressions.to_onnx import OnnxCompiler
from logit_spark.expressions.tree import MISSING, call
from logit_spark.model.result import FitResult
from logit_spark.scoring.scorer import Scorer
from logit_spark.scoring.tables import cleaned_columns, refuse_clash
from logit_spark.scoring.transform import output_names
from logit_spark.storage.writers import write_file


def export(
    fitted: FitResult, path: str | PathLike | None, *, prefix: str = "", overwrite: bool = False
) -> onnx.ModelProto:
    """The graph has an input for each column that the model reads."""
    graph, names, family = Graph(), output_names(fitted, prefix), fitted.family
    compiler = OnnxCompiler(graph, cleaned_columns(fitted))
    margin = Scorer.of(fitted).expression(fitted.design.terms)
    scores = {"margin": margin, "probability": family.probability_expression(margin)}
    shape = [len(fitted.classes)] if family.has_margin_per_class else []
    for role in (role for role in scores if role in names):
        graph.output(names[role], graph.node("Reshape", compiler.compile(scores[role]), [-1, *shape]), float, *shape)
    # A row with no score gets the place after the classes.
    position = call("coalesce", family.prediction_expression(margin), float(len(fitted.classes)))
    _add_prediction(graph, names["prediction"], compiler.compile(position), fitted)

    if not graph.inputs:
        refuse("ONNX", "a model that reads no column", "Its score is a constant.")
    refuse_clash(graph.inputs, names.values(), fold=str)
    model = graph.model()
    if path is not None:
        write_file(path, model.SerializeToString(), overwrite=overwrite, is_export=True)
    return model


def _add_prediction(graph: Graph, name: str, position: Tensor, fitted: FitResult) -> None:
    dtype, blank = (object, MISSING) if isinstance(fitted.classes[0], str) else (float, np.nan)
    if dtype is float:
        refuse_long_codes("ONNX", fitted.label.input.name, fitted.classes)
    position = graph.node("Cast", graph.node("Reshape", position, [-1]), to=onnx.TensorProto.INT64)
    graph.output(name, graph.node("Gather", np.array([*fitted.classes, blank], dtype), position), dtype)
