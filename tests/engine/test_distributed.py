"""The distributed path against the NumPy reference."""

import numpy as np
import pandas as pd
import pytest
from chispa import assert_approx_column_equality, assert_approx_df_equality, assert_column_equality
from pyspark.ml.linalg import Vectors
from pyspark.sql import functions as F

import logit_spark
from logit_spark import reference
from logit_spark.engine.tree import shape
from logit_spark.families.logistic import BinaryLogistic, SignedLogistic

core, slow = pytest.mark.core, pytest.mark.slow


def table_of(kind, spark, mixed):
    """A Spark table, its design matrix and its terms."""
    if kind == "dense":
        return spark.createDataFrame(mixed[["a", "b", "c", "y"]]), mixed[["a", "b", "c"]].to_numpy(), ["a", "b", "c"]
    if kind == "categorical":
        matrix = np.column_stack([mixed.a, mixed.plan == "gold", mixed.plan == "silver"])
        return spark.createDataFrame(mixed[["a", "plan", "y"]]), matrix, ["a", "plan=gold", "plan=silver"]
    matrix = np.eye(12)[mixed.index % 12] * mixed[["a"]].to_numpy()
    # One dense vector among the sparse ones, as VectorAssembler leaves them.
    vectors = [Vectors.dense(matrix[0])] + [
        Vectors.sparse(12, {at: row[at] for at in np.flatnonzero(row)}) for row in matrix[1:]
    ]
    return (
        spark.createDataFrame(zip(vectors, mixed.y.tolist(), strict=True), ["v", "y"]),
        matrix,
        [f"v[{j}]" for j in range(12)],
    )


def case(*values, marks=()):
    return pytest.param(*values, marks=marks, id="-".join(map(str, values)))


@pytest.mark.parametrize(
    ("kind", "formulation", "mode", "partitions", "depth"),
    [
        case("dense", "binary", "staged", 1, 1),
        case("dense", "signed", "streamed", 1, 2, marks=core),
        case("sparse", "signed", "staged", 1, 1, marks=core),
        case("sparse", "binary", "streamed", 1, 1),
        case("categorical", "binary", "staged", 1, 3, marks=core),
        case("categorical", "signed", "streamed", 1, 1),
        case("dense", "signed", "staged", 64, 2),
        case("sparse", "binary", "staged", 64, 3, marks=slow),
        case("categorical", "signed", "staged", 64, 1, marks=slow),
        case("categorical", "binary", "streamed", 64, 3, marks=slow),
    ],
)
def test_both_formulations_match_the_reference(spark, mixed, request, kind, formulation, mode, partitions, depth):
    frame, matrix, terms = table_of(kind, spark, mixed)
    if mode == "streamed":
        request.getfixturevalue("serverless")
    layout = {"sample_rows": 0, "tol": 1e-14, "num_partitions": partitions, "aggregation_depth": depth}
    model = logit_spark.fit(frame, label="y", formulation=formulation, **layout)
    assert model.convergence.mode == mode
    expected = reference.fit(matrix, mixed.y if formulation == "binary" else 2 * mixed.y - 1, formulation=formulation)

    def rows(names, estimates):
        return spark.createDataFrame(list(zip(names, estimates.tolist(), strict=True)), "term string, estimate double")

    found = rows(model.coefficients.index, model.coefficients.estimate)
    assert_approx_df_equality(found, rows(["(Intercept)", *terms], expected), 1e-6)


@core
@pytest.mark.parametrize(
    ("rows", "options"),
    [
        ([(" Yes ", 1, 1), ("NO", 0, -1), ("yes", 1, 1), (None, None, None)], {"label": "raw"}),
        ([(1e10, 1, 1), (-0.1, 0, -1), (float("nan"), None, None)], {"label": "raw"}),
        ([(20, 1, 1), (15, 0, -1), (None, None, None)], {"label": "raw > 15"}),
        ([("a", 1, 1), ("b", 0, -1), ("c", None, None)], {"label": "raw", "positive": "a", "negative": "b"}),
    ],
)
def test_label_columns(spark, rows, options):
    frame = spark.createDataFrame(rows, ["raw", "y", "g"])
    labelled = logit_spark.labels(logit_spark.labels(frame, **options), formulation="signed", **options)
    assert_column_equality(labelled, "binary_label", "y")
    assert_column_equality(labelled, "signed_label", "g")


def test_the_two_losses_and_gradients_are_equal_row_by_row(spark):
    margins = np.tile(np.append(np.linspace(-50, 50, 41), [-1000, 1000]), 2)
    frame = spark.createDataFrame(pd.DataFrame({"m": margins, "raw": np.repeat(["no", "yes"], 43)}))
    rows = logit_spark.labels(logit_spark.labels(frame, "raw"), "raw", formulation="signed").toPandas()
    for name, loss in {"binary": BinaryLogistic(), "signed": SignedLogistic()}.items():
        values, slopes = loss.value_and_gradient(rows.m.to_numpy()[None], rows[f"{name}_label"].to_numpy(float))
        rows[f"{name}_loss"], rows[f"{name}_slope"] = values, slopes[0]
    for figure in ("loss", "slope"):
        assert_approx_column_equality(spark.createDataFrame(rows), f"binary_{figure}", f"signed_{figure}", 1e-13)


def test_both_formulations_predict_alike_and_a_zero_margin_is_negative(spark, t):
    frame = spark.createDataFrame(pd.concat([t, t[:1] * 0]))
    for formulation in ("binary", "signed"):
        model = logit_spark.fit(t, label="y", formulation=formulation, fit_intercept=False)
        frame = model.transform(frame, prefix=f"{formulation}_")
    assert_column_equality(frame, "binary_prediction", "signed_prediction")
    assert_approx_column_equality(frame, "binary_probability", "signed_probability", 1e-12)
    assert [(row.signed_probability, row.signed_prediction) for row in frame.where("signed_margin = 0").collect()] == [
        (0.5, 0)
    ]


def assert_same_model(found, expected, rtol=1e-7):
    pd.testing.assert_frame_equal(found.coefficients, expected.coefficients, rtol=rtol)


def test_sorted_skewed_and_scattered_rows_give_the_same_model(spark, t):
    frame, expected = spark.createDataFrame(t.sort_values("y")), logit_spark.fit(t, label="y")
    skewed = frame.repartition(4, F.expr("if(x1 > 2.3, x2, 0)"))
    for table in (frame, skewed):
        assert_same_model(logit_spark.fit(table, label="y", sample_rows=100, tol=1e-16), expected)
    scattered = logit_spark.fit(spark.createDataFrame(t[:20]), label="y", num_partitions=64)
    assert_same_model(scattered, logit_spark.fit(t[:20], label="y"))


@core
def test_spark_types_and_awkward_names(spark, t):
    names = {"x1": "a.b", "x2": "unit `price` ${x}"}
    frame = (
        spark.createDataFrame(t.round(3))
        .selectExpr(
            "cast(x1 as decimal(9, 3)) as `a.b`",
            "float(x2) as x2",
            "named_struct('n', smallint(abs(x1 * 1000) % 7), 'm', map(1, 2)) as features",
            "timestamp_seconds(int(abs(x2 * 1000) % 2) * 7200) as at",
            "y = 1 as label",
        )
        .withColumnRenamed("x2", names["x2"])
    )
    plain = t.round(3).astype({"x2": "float32"}).rename(columns=names | {"y": "label"})
    extra = frame.selectExpr("features.n as `features.n`", "if(unix_seconds(at) = 0, 0, 2) as `at.hour`").toPandas()
    model = logit_spark.fit(frame, label="label")
    assert_same_model(model, logit_spark.fit(plain.join(extra), label="label", categorical=["at.hour"]))
    assert "map<int,int>" in model.account.columns_left_out["features.m"]
    assert model.convergence.passes == 1


def test_an_unused_column_never_reaches_python(spark, t):
    frame = spark.createDataFrame(t).repartition(2).withColumn("essay", F.expr("string(raise_error(string(x1)))"))
    assert_same_model(logit_spark.fit(frame, label="y", exclude=["essay"]), logit_spark.fit(t, label="y"))


def test_a_mistake_found_on_an_executor_is_a_plain_error(spark, t):
    with pytest.raises(logit_spark.LogitSparkError, match=r"^Column 'x1' holds an infinity[^\n]*$"):
        logit_spark.fit(spark.createDataFrame(t.assign(x1=np.inf)), label="y")
    with pytest.raises(logit_spark.LogitSparkError, match=r"^Spark: [^\n]*`x3`"):
        logit_spark.fit(spark.createDataFrame(t), label="x3 > 0")


def test_the_pilot_copes_with_rare_positives_levels_and_flags(spark):
    rng, n = np.random.default_rng(0), 60_000
    table = pd.DataFrame({"x": rng.standard_normal(n), "flag": np.arange(n) < 40})
    table["c"] = np.minimum(rng.zipf(2.2, n), 12).astype(str)
    table["y"] = rng.logistic(size=n) < table.x - 5 + 4 * table.flag + 3 * (table.c.astype(int) > 6)
    model, expected = (
        logit_spark.fit(spark.createDataFrame(table), label="y", sample_rows=4000),
        logit_spark.fit(table, label="y"),
    )
    assert model.convergence.passes <= 7
    error = (model.coefficients.estimate - expected.coefficients.estimate) / expected.coefficients.std_error
    assert error.abs().max() < 0.05


def test_redundancy_and_separation_are_verified_on_all_rows(spark, mixed):
    rare = mixed.index < 12
    table = mixed[["a", "d", "y"]].assign(twin=mixed.a, v=mixed.d + rare * (2 * mixed.y - 1))
    two_of_each_class = mixed[20:].groupby("y").head(2).index
    table["nearly"] = mixed.a + mixed.index.isin(two_of_each_class)  # A copy of `a` in most samples.
    model = logit_spark.fit(spark.createDataFrame(table), label="y", sample_rows=300)
    assert model.coefficients.note.tolist() == ["", "", "separated", "redundant", "separated", ""]
    assert_same_model(model, logit_spark.fit(table, label="y"), rtol=1e-3)


@slow
def test_a_million_features_in_64_partitions_under_a_small_result_limit(spark):
    from pyspark.ml.feature import FeatureHasher

    assert spark.conf.get("spark.driver.maxResultSize") == "64m"
    raw = spark.range(100_000).selectExpr(
        "string(id % 10) as a", "string(id) as b", "(id % 10 < 3) != (id % 7 = 0) as y"
    )
    frame = FeatureHasher(numFeatures=2**20, inputCols=["a", "b"], outputCol="v").transform(raw).select("v", "y")
    model = logit_spark.fit(
        frame, label="y", reg_param=1e-3, standardize=False, num_partitions=64, sample_rows=5000, tol=1e-3
    )
    assert (model.convergence.mode, len(model.coefficients)) == ("staged", 2**20 + 1)
    assert model.convergence.objective < 0.43  # Knowing `a` alone gives the entropy of 1 in 7, 0.410.


@pytest.mark.parametrize("partitions", [1, 2, 33, 500, 20_000])
@pytest.mark.parametrize("size", [1000, 8 << 20, 100 << 20])
def test_the_drivers_traffic_stays_bounded(partitions, size):
    for fan_in in shape(partitions, size, None):
        assert fan_in <= 32
        partitions = -(-partitions // fan_in)
    assert partitions <= 32
    assert partitions * size <= max(32 << 20, 2 * size)


@core
def test_many_columns_travel_as_arrays_and_arrive_whole(spark, mixed):
    table = mixed.drop(columns="k").assign(flag=mixed.index % 3 == 0, size=mixed.index % 4, e=mixed.a**2, f=mixed.d**2)
    table = table.assign(**{f"t{n}": np.resize(["", "é", None, "x", "y"][:n], len(table)) for n in (3, 5)})
    table = table.assign(side=np.where(mixed.index % 7 < 3, "left", "right"), store=(mixed.index % 53).astype(str))
    frame = spark.createDataFrame(table).withColumn("b", F.expr("if(b > 450, null, b)"))
    options = {"label": "y", "weight": "w", "offset": "o", "categorical": ["size"], "cluster": "store"}
    expected = logit_spark.fit(table.assign(b=table.b.where(table.b <= 450)), **options)
    assert_same_model(logit_spark.fit(frame, **options), expected)


def spread_out(spark, matrix, label, width):
    """The matrix's columns as a few entries of a wide vector, and their terms."""
    entries = np.linspace(5, width - 1, matrix.shape[1]).astype(int)
    vectors = [Vectors.sparse(width, entries[row != 0], row[row != 0]) for row in matrix]
    frame = spark.createDataFrame(zip(vectors, label.tolist(), strict=True), ["v", "y"])
    return frame, [f"v[{entry}]" for entry in entries]


@core
def test_blocks_of_a_wide_vector_that_use_different_entries(spark, mixed):
    matrix = np.eye(8)[mixed.index // 250] * mixed[["a"]].to_numpy()
    matrix[:, 0] = 1.7e9 + mixed.b  # In every row, and far from zero.
    frame, terms = spread_out(spark, matrix, mixed.y, 2**18)
    model = logit_spark.fit(frame, label="y", reg_param=0, sample_rows=0, tol=1e-14)
    expected = reference.fit(matrix - 1.7e9 * (np.arange(8) == 0), mixed.y)
    np.testing.assert_allclose(model.coefficients.estimate[terms], expected[1:], rtol=1e-6)


def test_an_entry_that_a_block_lacks_is_zero_there_when_separation_is_judged(spark, mixed):
    # In the first half the entry is 1 in one class and 2 in the other. The second half's zeros spoil that.
    matrix = np.column_stack([mixed.a, (mixed.index < 1000) * (1 + mixed.y)])
    frame, terms = spread_out(spark, matrix, mixed.y, 2**18)
    model = logit_spark.fit(frame, label="y", reg_param=0, sample_rows=0, tol=1e-14)
    np.testing.assert_allclose(model.coefficients.estimate[terms], reference.fit(matrix, mixed.y)[1:], rtol=1e-6)


def test_a_sample_with_few_rows_a_term_gets_its_curvature_from_more_of_them(spark, caplog):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((8000, 40)) + rng.standard_normal((8000, 1))
    y = (rng.logistic(size=8000) < x @ rng.standard_normal(40) / 6).astype(int)
    frame = spark.createDataFrame(pd.DataFrame(x).add_prefix("x").assign(y=y))
    with caplog.at_level("INFO", "logit_spark"):
        model = logit_spark.fit(frame, label="y", sample_rows=300, tol=1e-14)
    assert "Hessian, of one row in 6" in caplog.text
    np.testing.assert_allclose(model.coefficients.estimate, reference.fit(x, y), atol=1e-6)


def test_such_a_sample_still_gives_a_hinge_its_start(spark):
    from sklearn.svm import LinearSVC

    rng = np.random.default_rng(0)
    x = rng.standard_normal((8000, 40))
    y = (rng.logistic(size=8000) < 0.3 * x[:, 0] - 4).astype(int)
    frame = spark.createDataFrame(pd.DataFrame(x).add_prefix("x").assign(y=y))
    model = logit_spark.fit(frame, label="y", loss="squared_hinge", reg_param=0.01, standardize=False, sample_rows=300)
    peer = LinearSVC(C=1 / (0.01 * 8000), dual=False, intercept_scaling=1000, tol=1e-10).fit(x, y)
    np.testing.assert_allclose(model.coefficients.estimate[1:], peer.coef_[0], atol=1e-5)
    assert model.convergence.passes <= 10


@core
def test_a_table_of_some_megabytes_reaches_the_driver_in_one_pass(spark):
    frame = spark.range(0, 40_000, 1, 2).selectExpr(*(f"randn({n}) as x{n}" for n in range(20)), "rand(99) < 0.3 as y")
    model, table = logit_spark.fit(frame, label="y"), frame.toPandas()
    assert (model.convergence.mode, model.convergence.passes) == ("driver", 1)
    np.testing.assert_allclose(
        model.coefficients.estimate, reference.fit(table.drop(columns="y").values, table.y * 1), atol=1e-8
    )
