"""A model as an ONNX graph from its raw columns, in double precision."""

from collections.abc import Sequence
from os import PathLike

import numpy as np
import onnx

from logit_spark.export.graph import Graph, Tensor
from logit_spark.export.inputs import by_number, refuse, refuse_long_codes
from logit_spark.features.columns import Input
from logit_spark.features.design import Group
from logit_spark.features.factors import Bins, Category, Coded, Factor, Missing, Number, Spline, Vector
from logit_spark.features.rows import MISSING
from logit_spark.model.record import Record
from logit_spark.scoring.algebra import level_positions, missing_position, spline_pieces
from logit_spark.scoring.scorer import Scorer
from logit_spark.scoring.tables import refuse_clash, trained_type
from logit_spark.scoring.transform import output_names
from logit_spark.storage.writers import write_file


def export(
    record: Record, path: str | PathLike | None, *, prefix: str = "", overwrite: bool = False
) -> onnx.ModelProto:
    if not (inputs := Scorer.of(record).inputs):
        refuse("ONNX", "a model that reads no column", "Its score is a constant.")
    for each in inputs:
        if each.sql or each.buckets:
            refuse("ONNX", f"the SQL expression {each.name!r}" if each.sql else f"the hashed column {each.column!r}")
    names, builder = output_names(record, prefix), _Builder(record)
    refuse_clash([each.column for each in inputs], names.values(), fold=str)
    builder.add_outputs(names)
    model = builder.graph.model()
    if path is not None:
        write_file(path, model.SerializeToString(), overwrite=overwrite, is_export=True)
    return model


class _Builder:
    def __init__(self, record: Record) -> None:
        self.record, self.graph = record, Graph()
        self._faults: list[Tensor] = []
        """Conditions under which a row has no score. A graph cannot raise an error."""

    def add_outputs(self, names: dict[str, str]) -> None:
        record, graph = self.record, self.graph
        shares = [self._share(group, record.estimates[:, span]) for group, span in record.design.spans]
        if record.offset:
            offset, is_missing = self._number(record.offset)
            shares.append(offset.axis(1))
            self._faults.append(is_missing)
        margins = graph.node("Sum", *shares, record.estimates[:, 0])
        unscored = margins.sum(1).apply("IsNaN")
        for fault in self._faults:
            unscored = unscored.apply("Or", fault)
        margins = unscored.axis(1).choose(np.nan, margins)

        if record.is_multinomial:
            shape, best = [len(record.classes)], margins.apply("ArgMax", axis=1, keepdims=0)
            probability = unscored.axis(1).choose(np.nan, margins.apply("Softmax", axis=1))
        else:
            shape, margins = [], margins.sum(1)
            best = (margins > 0.0).integers()
            probability = unscored.choose(np.nan, graph.node("Div", 1.0, margins.apply("Neg").apply("Exp") + 1.0))
        graph.output(names["margin"], margins, float, *shape)
        if record.has_probability:
            graph.output(names["probability"], probability, float, *shape)
        dtype, blank = (object, MISSING) if isinstance(record.classes[0], str) else (float, np.nan)
        if dtype is float:
            refuse_long_codes("ONNX", record.label.input.name, record.classes)
        prediction = unscored.choose(len(record.classes), best).pick(np.array([*record.classes, blank], dtype))
        graph.output(names["prediction"], prediction, dtype)

    def _share(self, group: Group, estimates: np.ndarray) -> Tensor:
        """Shaped (rows, outputs)."""
        if isinstance(group.only, Vector):
            return self._vector_share(group.only, estimates)
        coded = [factor for factor in group.factors if isinstance(factor, Coded)]
        numeric = [factor for factor in group.factors if not isinstance(factor, Coded)]
        order = np.argsort([not isinstance(factor, Coded) for factor in group.factors], kind="stable")
        table = estimates.T.reshape(*group.shape, -1).transpose(*order, len(order))
        # Pick each row's cell of the categories, then sum over each other factor's axis in turn.
        if coded:
            cell = self._codes(coded[0])
            for factor in coded[1:]:
                cell = cell * factor.size + self._codes(factor)
            share = cell.pick(table.reshape(-1, *table.shape[len(coded) :]))
        else:
            share = self.graph.node("Identity", table[None])
        for done, other in enumerate(numeric):
            values = self._values(other).apply("Unsqueeze", list(range(2, 2 + len(numeric) - done)))
            share = (share * values).sum(1)
        return share

    def _vector_share(self, vector: Vector, estimates: np.ndarray) -> Tensor:
        width = len(vector.means)
        entries = self.graph.input(vector.input.column, float, width)
        gaps = entries.apply("IsNaN")
        self._faults.append(_is_infinite(entries).integers().sum(1) > 0)
        self._note_missing(gaps.integers().sum(1) > 0)
        share = gaps.choose(vector.means, entries).apply("MatMul", estimates[:, :width].T)
        if vector.flagged:
            flags = gaps.doubles().apply("Gather", list(vector.flagged), axis=1)
            share += flags.apply("MatMul", estimates[:, width:-1].T)
        return share

    def _values(self, factor: Factor) -> Tensor:
        """Shaped (rows, the factor's size)."""
        x, is_missing = self._number(factor.input)
        if isinstance(factor, Missing):
            return is_missing.doubles().axis(1)
        assert isinstance(factor, Number | Spline)
        x = is_missing.choose(factor.mean, x)
        if isinstance(factor, Number):
            return x.axis(1)
        breaks, functions = spline_pieces(factor)
        x = x.apply("Max", breaks[0]).apply("Min", breaks[-1])
        piece = _count_below(x, breaks[1:-1])
        powers = (x - piece.pick(breaks)).axis(1).apply("Pow", np.arange(factor.degree + 1.0))
        return (piece.pick(functions.transpose(1, 0, 2)) * powers.axis(1)).sum(2)

    def _codes(self, factor: Coded) -> Tensor:
        each = factor.input
        if isinstance(factor, Bins):
            x, is_missing = self._number(each)
            return is_missing.choose(len(factor.edges) + 1, _count_below(x, factor.edges))
        assert isinstance(factor, Category)
        positions, unseen = level_positions(factor), len(factor.levels)
        if each.part or trained_type(self.record, each) in ("boolean", "integer", "number"):
            x = self.graph.input(each.column, float)
            is_missing, numbered = x.apply("IsNaN"), by_number(positions)
            refuse_long_codes("ONNX", each.column, positions)
            key = _date_part(is_missing.choose(0.0, x), each.part) if each.part else x
            # The spare key keeps the table from being empty.
            codes = self.graph.positions(key, np.array([np.nan, *numbered]), [unseen, *numbered.values()], unseen)
        else:
            text, keys = self.graph.input(each.column, object), np.array([MISSING, *positions], object)
            codes = self.graph.positions(text, keys, [-1, *positions.values()], unseen)
            is_missing = codes.apply("Less", 0)
        self._note_missing(is_missing)
        return is_missing.choose(missing_position(factor), codes)

    def _number(self, each: Input) -> tuple[Tensor, Tensor]:
        """The column, and where it is missing."""
        x = self.graph.input(each.column, float)
        self._faults.append(_is_infinite(x))
        self._note_missing(is_missing := x.apply("IsNaN"))
        return x, is_missing

    def _note_missing(self, is_missing: Tensor) -> None:
        if self.record.options["missing"] != "indicator":
            self._faults.append(is_missing)


def _is_infinite(x: Tensor) -> Tensor:
    return x.apply("Abs") > np.finfo(float).max


def _count_below(x: Tensor, edges: Sequence[float] | np.ndarray) -> Tensor:
    return (x.axis(1) > np.append(edges, np.inf)).integers().sum(1)


def _date_part(seconds: Tensor, part: str) -> Tensor:
    if part == "hour":
        return ((seconds / 3600.0).apply("Floor").integers() % 24).doubles()
    days = (seconds / 86400.0).apply("Floor").integers()
    if part == "weekday":
        return ((days + 3) % 7 + 1).doubles()  # Day 0 was a Thursday.
    # The calendar repeats every 400 years.
    cycle = np.arange("1970-01-01", "2370-01-01", dtype="datetime64[D]").astype("datetime64[M]").astype(int) % 12 + 1
    return (days % len(cycle)).pick(cycle.astype(np.uint8)).doubles()
