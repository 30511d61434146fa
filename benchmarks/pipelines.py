"""Race scikit-learn pipelines as skl2onnx converts them by default, on one row and on 200.

    python pipelines.py [--least 0.0]      # needs pandas too

`speed` is ONNX Runtime's time over epkit's. Both use one thread, and time is CPU time.
"""

import argparse
import os
import statistics
import sys
import time
import warnings
from collections.abc import Iterator
from typing import Any

os.environ.update(ORT_DISABLE_TELEMETRY="1", OPENBLAS_NUM_THREADS="1")

import numpy as np
import onnxruntime
import pandas as pd
from skl2onnx import to_onnx
from skl2onnx.common.data_types import StringTensorType
from sklearn import calibration, compose, ensemble, impute, neighbors, preprocessing, svm
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import epkit

Feeds = dict[str, np.ndarray]


def pipelines() -> Iterator[tuple[str, Any, Feeds]]:
    random = np.random.default_rng(0)
    x, y = random.standard_normal((600, 12), np.float32), random.choice(["yes", "no", "maybe"], 600)
    table = pd.DataFrame(
        {
            "age": x[:, 0],
            "fare": x[:, 1],
            "city": random.choice(list("abcdefgh"), 600).astype(object),
        }
    )
    table.loc[::9, "age"] = np.nan
    columns = compose.make_column_transformer(
        (make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler()), ["age", "fare"]),
        (preprocessing.OneHotEncoder(handle_unknown="ignore", sparse_output=False), ["city"]),
    )
    for name, last in {
        "logistic": LogisticRegression(),
        "forest": ensemble.RandomForestClassifier(30, max_depth=6),
    }.items():
        fitted = make_pipeline(columns, last).fit(table, y)
        yield (
            f"table, {name}",
            to_onnx(fitted, table[:1]),
            {key: table[[key]].to_numpy() for key in table},
        )
    texts = [" ".join(f"w{n}x" for n in random.integers(0, 3000, 40)) for _ in y]
    fitted = make_pipeline(
        TfidfVectorizer(ngram_range=(1, 2), max_features=5000), LogisticRegression()
    ).fit(texts, y)
    types, locale = (
        [("text", StringTensorType([None, 1]))],
        {TfidfVectorizer: {"locale": "C.UTF-8"}},
    )
    yield (
        "text",
        to_onnx(fitted, initial_types=types, options=locale),
        {"text": np.array(texts, object)[:, None]},
    )
    for name, estimator in {
        "scaled logistic": make_pipeline(preprocessing.StandardScaler(), LogisticRegression()),
        "boosting": ensemble.HistGradientBoostingClassifier(max_iter=10),
        "svm": svm.SVC(probability=True),
        "neighbours": neighbors.KNeighborsClassifier(),
        "calibrated": calibration.CalibratedClassifierCV(
            LogisticRegression(), method="isotonic", cv=2
        ),
    }.items():
        yield name, to_onnx(estimator.fit(x, y), x[:1]), {"X": x}


def seconds(session: Any, feeds: Feeds) -> float:
    count, start = 0, time.process_time()
    while (spent := time.process_time() - start) < 0.05:
        for _ in range(5):
            session.run(None, feeds)
        count += 5
    return spent / count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--least", type=float, default=0.0, help="fail if a row is slower than this"
    )
    least, speeds = parser.parse_args().least, {}
    warnings.simplefilter("ignore")
    for name, model, table in pipelines():
        sessions = []
        for engine in (epkit, onnxruntime):
            options = engine.SessionOptions()
            options.intra_op_num_threads = 1
            sessions.append(engine.InferenceSession(model.SerializeToString(), options))
        for rows in (1, 200):
            feeds = {key: column[:rows] for key, column in table.items()}
            ours, theirs = (session.run(None, feeds) for session in sessions)
            np.testing.assert_allclose(pd.DataFrame(ours[1]), pd.DataFrame(theirs[1]), atol=1e-4)
            ours, theirs = np.median(
                [[seconds(session, feeds) for session in sessions] for _ in range(5)], axis=0
            )
            speeds[f"{name} x{rows}"] = theirs / ours
            print(
                f"{name:18} {rows:4} rows {1e6 * ours:9.1f} us  speed {theirs / ours:.2f}",
                flush=True,
            )
    worst = min(speeds, key=speeds.__getitem__)
    mean = statistics.geometric_mean(speeds.values())
    print(f"speed {mean:.2f}; slowest: {worst} {speeds[worst]:.2f}")
    sys.exit(int(speeds[worst] < least))


if __name__ == "__main__":
    main()
