"""Trains the tutorial's model, and writes iris.onnx and iris.csv beside this file.

The data is R. A. Fisher's iris set (1936; measured by Edgar Anderson), as scikit-learn ships it.
"""

import csv
from pathlib import Path

import numpy as np
from sklearn.datasets import load_iris
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

FEATURES = ["sepal_length", "sepal_width", "petal_length", "petal_width"]


def train() -> Pipeline:
    """Fits StandardScaler + SVC to all 150 flowers."""
    features, targets = load_iris(return_X_y=True)
    return make_pipeline(StandardScaler(), SVC()).fit(features, targets)


def main() -> None:
    """Exports the model, with scikit-learn's own answers to test it against."""
    from skl2onnx import to_onnx  # noqa: PLC0415 - server.py imports this file and has no use for ONNX

    here = Path(__file__).parent
    features, targets = load_iris(return_X_y=True)
    model = train()
    exported = to_onnx(model, features[:1].astype(np.float32), name="iris")
    (here / "iris.onnx").write_bytes(exported.SerializeToString())
    with (here / "iris.csv").open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow([*FEATURES, "target", "prediction"])
        for row, target, prediction in zip(features, targets, model.predict(features), strict=True):
            writer.writerow([*row, target, prediction])


if __name__ == "__main__":
    main()
