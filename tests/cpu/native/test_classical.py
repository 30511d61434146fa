import numpy as np
import pytest

from tests.support.forests import ML, indicator, random_forest
from tests.support.models import floats, make_model, node
from tests.support.native import assert_native, builds, cpu_session, run_with_steps
from tests.support.oracles import assert_same
from tests.support.sklearn_pipelines import NAMES, exported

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
    assert_same(cpu_session(model, kernels=builds()[0]).run(None, feeds), expected)


@pytest.mark.parametrize("keys", [[7], [3, 1, 3], ["é", "'}]\n", ""], [*range(40, 0, -1)]])
def test_a_map_for_each_row(keys):
    labels = {"classlabels_strings" if isinstance(keys[0], str) else "classlabels_int64s": keys}
    nodes = [node("Neg", "x", "n"), node("ZipMap", "n", "y", **labels, **ML)]
    model = make_model(nodes, {"x": (np.float32, ["n", len(keys)])}, "y")
    feeds = [{"x": floats(rows, len(keys))} for rows in (1, 0, 9)]
    assert_native(model, *feeds, steps=["chain", "python zip_map"])
