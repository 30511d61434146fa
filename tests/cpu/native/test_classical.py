import numpy as np
import pytest
from skl2onnx import to_onnx
from sklearn.neighbors import RadiusNeighborsRegressor

from tests.support.forests import ML, indicator, random_forest
from tests.support.models import floats, make_model, node
from tests.support.native import assert_native, builds, cpu_session, run_with_steps
from tests.support.oracles import assert_same, run_plain
from tests.support.sklearn_pipelines import NAMES, exported, measurements

ROWS = {"x": (np.float32, ["n", 4])}


def batches():
    """Small integers hit the thresholds exactly."""
    choices = np.float32([-2, -1, 0, 1, 2, 0.5, np.nan, np.inf, -np.inf])
    return [{"x": np.random.default_rng(n).choice(choices, (n, 4))} for n in (1, 3, 0, 700)]


@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE"])
@pytest.mark.parametrize(("targets", "trees"), [(1, 1), (3, 12), (40, 17)])
def test_every_test_at_a_branch_with_missing_values(aggregate, targets, trees):
    forest = random_forest("target", targets, trees=trees)
    forest["nodes_missing_value_tracks_true"] = [i % 2 for i in forest["nodes_nodeids"]]
    more = {"aggregate_function": aggregate, "base_values": floats(targets).tolist()}
    only = node("TreeEnsembleRegressor", "x", "y", n_targets=targets, **forest, **more, **ML)
    assert_native(make_model([only], ROWS, "y"), *batches(), steps=["forest"])


@pytest.mark.parametrize("has_ranges", [False, True])
@pytest.mark.parametrize("has_gaps", [False, True])
def test_a_row_scores_the_same_alone_as_in_a_crowd(has_ranges, has_gaps):
    forest = random_forest("target", 3, trees=30, one_vote=has_gaps)
    forest["nodes_missing_value_tracks_true"] = [i % 2 for i in forest["nodes_nodeids"]]
    if not has_ranges:
        plain = {"BRANCH_EQ": "BRANCH_LT", "BRANCH_NEQ": "BRANCH_GT"}
        forest["nodes_modes"] = [plain.get(mode, mode) for mode in forest["nodes_modes"]]
    model = make_model([node("TreeEnsembleRegressor", "x", "y", **forest, **ML)], ROWS, "y")
    x = batches()[-1]["x"][:185]
    x = x if has_gaps else np.nan_to_num(x)
    for build in builds():
        session = cpu_session(model, kernels=build)
        alone = [session.run(None, {"x": row[None]})[0][0] for row in x]
        np.testing.assert_array_equal(session.run(None, {"x": x})[0], alone)
    assert_native(model, {"x": x}, steps=["forest"])


@pytest.mark.parametrize("transform", ["NONE", "LOGISTIC", "SOFTMAX"])
@pytest.mark.parametrize(("scores", "labels"), [(1, [5, 9]), (2, [5, 9]), (3, [7, 1, 4])])
@pytest.mark.parametrize("signed", [False, True])
def test_a_classifiers_labels_and_scores(transform, scores, labels, signed):
    forest = random_forest("class", scores)
    forest["class_weights"] = [w if signed else abs(w) / 12 for w in forest["class_weights"]]
    more = {"post_transform": transform, "classlabels_int64s": labels}
    only = node("TreeEnsembleClassifier", "x", "label y", **forest, **more, **ML)
    assert_native(make_model([only], ROWS, "label y"), *batches())


@pytest.mark.parametrize(("scores", "labels"), [(1, [5, 9]), (2, [5, 9]), (3, [7, 1, 4])])
def test_a_scaled_linear_classifier(scores, labels):
    weights = {"coefficients": floats(4 * scores).tolist(), "intercepts": floats(scores).tolist()}
    more = {"post_transform": "LOGISTIC", "classlabels_ints": labels}
    nodes = [
        node("Scaler", "x", "s", offset=floats(4).tolist(), scale=[0.5], **ML),
        node("LinearClassifier", "s", "label y", **weights, **more, **ML),
    ]
    assert_native(make_model(nodes, ROWS, "label y"), {"x": floats(1, 4)}, {"x": floats(90, 4)})


def test_a_row_too_short_for_the_trees_is_refused():
    only = node("TreeEnsembleRegressor", "x", "y", **indicator(nodes_featureids=[5, 0, 0]))
    session = cpu_session(make_model([only], {"x": (np.float32, ["n", "f"])}, "y"))
    with pytest.raises(Exception, match="at least 6 features"):
        session.run(None, {"x": floats(2, 5)})


def test_a_forest_that_has_no_kernel_runs_in_numpy():
    only = node("TreeEnsembleRegressor", "x", "y", **indicator(aggregate_function="MAX"))
    outputs, steps = run_with_steps(cpu_session(make_model([only], ROWS, "y")), batches()[1])
    assert steps == ["numpy TreeEnsembleRegressor"]
    assert_same(outputs, [np.float32(batches()[1]["x"][:, :1] <= 0.5)])


@pytest.mark.parametrize("name", NAMES)
def test_a_session_agrees_with_scikit_learn(name):
    model, feeds, expected = exported(name)
    outputs, steps = run_with_steps(cpu_session(model, kernels=builds()[0]), feeds)
    assert_same(outputs, expected)
    assert not [step for step in steps if "numpy" in step]


def test_neighbours_within_a_radius_agree_with_scikit_learn():
    x, y = measurements()
    estimator = RadiusNeighborsRegressor(radius=3.0).fit(x, y)
    (got,) = cpu_session(to_onnx(estimator, x[:1])).run(None, {"X": x[:9]})
    np.testing.assert_allclose(got.ravel(), estimator.predict(x[:9]), rtol=1e-4)


@pytest.mark.parametrize("dtype", [np.float64, np.int64, np.int32])
@pytest.mark.parametrize("centre", [0, 2**24, -(2**24)])
@pytest.mark.parametrize("mode", [None, "BRANCH_LEQ", "BRANCH_GTE"])
def test_trees_compare_wide_numbers_exactly(dtype, centre, mode):
    forest = random_forest("target", 2)
    forest["nodes_values"] = [centre + 2 * value for value in forest["nodes_values"]]
    forest["nodes_modes"] = [m if m == "LEAF" else mode or m for m in forest["nodes_modes"]]
    only = node("TreeEnsembleRegressor", "x", "y", n_targets=2, **forest, **ML)
    rng, odd = np.random.default_rng(0), [0, 0, 1e-60, -1e-60, 1e-9, -1e-9, 1e300, -1e300, np.nan]
    x = centre + rng.integers(-5, 6, (90, 4)).astype(dtype)
    x += rng.choice(odd if dtype is np.float64 else [0, 0, 0, 2**30 + 1], x.shape)
    assert_native(make_model([only], {"x": (dtype, ["n", 4])}, "y"), {"x": x})


def support_vectors(kernel, counts, features):
    count, classes = sum(counts), len(counts)
    return {
        "kernel_type": kernel,
        "kernel_params": [0.3, 0.5, 3.0],
        "support_vectors": floats(count * features).tolist(),
        "coefficients": floats(max(1, classes - 1) * count).tolist(),
        "rho": floats(max(1, classes * (classes - 1) // 2)).tolist(),
        **ML,
    }


def assert_native_for_rows(only, outputs, features=5, steps=None):
    rows = [floats(count, features) for count in (1, 0, 37)]
    rows[2][5, 0] = np.nan
    model = make_model([only], {"x": (np.float32, ["n", features])}, outputs)
    assert_native(model, *[{"x": x} for x in rows], steps=steps, atol=1e-4)


@pytest.mark.parametrize("kernel", ["LINEAR", "POLY", "RBF", "SIGMOID"])
@pytest.mark.parametrize("counts", [[3, 40], [17, 0, 1, 33]])
@pytest.mark.parametrize("has_probabilities", [False, True])
def test_a_support_vector_classifier(kernel, counts, has_probabilities):
    machine = support_vectors(kernel, counts, 5)
    if has_probabilities:
        machine |= {"prob_a": [-0.5] * len(machine["rho"]), "prob_b": machine["rho"]}
    more = {"vectors_per_class": counts, "classlabels_strings": [*"dcba"][: len(counts)]}
    assert_native_for_rows(node("SVMClassifier", "x", "label y", **machine, **more), "label y")


@pytest.mark.parametrize("kernel", ["LINEAR", "RBF"])
@pytest.mark.parametrize("one_class", [0, 1])
def test_a_support_vector_regressor(kernel, one_class):
    machine = support_vectors(kernel, [70], 5)
    only = node("SVMRegressor", "x", "y", n_supports=70, one_class=one_class, **machine)
    assert_native_for_rows(only, "y")


def scan_of_points(last, direction=0):
    axes = {"axes": np.array([1])}
    body = make_model(
        [node("Sub", "rows point", "d"), node("Identity", "rows", "kept"), *last],
        {"rows": (np.float32, ["n", 5]), "point": (np.float32, [5])},
        "kept sums",
        axes,
    ).graph
    settings = {"num_scan_inputs": 1, "scan_input_directions": [direction], "body": body}
    only = node("Scan", "x points", "same y", **settings)
    return make_model([only], {"x": (np.float32, ["n", 5])}, "y", {"points": 100 + floats(45, 5)})


SQUARES = [node("ReduceSumSquare", "d axes", "sums", keepdims=0)]
MAGNITUDES = [node("Abs", "d", "a"), node("ReduceSum", "a axes", "sums", keepdims=0)]


@pytest.mark.parametrize("last", [SQUARES, MAGNITUDES])
def test_a_scan_of_distances_is_one_kernel(last):
    feeds = [{"x": 100 + floats(rows, 5)} for rows in (1, 0, 23)]
    assert_native(scan_of_points(last), *feeds, steps=["distances"])


@pytest.mark.parametrize(
    "model",
    [
        scan_of_points(SQUARES, direction=1),
        scan_of_points([node("ReduceSumSquare", "rows axes", "sums", keepdims=0)]),
        scan_of_points([node("Abs", "d", "a"), node("ReduceMax", "a axes", "sums", keepdims=0)]),
    ],
)
def test_any_other_scan_stays_a_scan(model):
    outputs, steps = run_with_steps(cpu_session(model), feeds := {"x": floats(5, 5)})
    assert "numpy Scan" in steps
    assert_same(outputs, run_plain(model, feeds))


@pytest.mark.parametrize("keys", [[7], [3, 1, 3], ["é", "'}]\n", ""], [*range(40, 0, -1)]])
def test_a_map_for_each_row(keys):
    labels = {"classlabels_strings" if isinstance(keys[0], str) else "classlabels_int64s": keys}
    nodes = [node("Neg", "x", "n"), node("ZipMap", "n", "y", **labels, **ML)]
    model = make_model(nodes, {"x": (np.float32, ["n", len(keys)])}, "y")
    feeds = [{"x": floats(rows, len(keys))} for rows in (1, 0, 9)]
    assert_native(model, *feeds, steps=["chain", "python zip_map"])
