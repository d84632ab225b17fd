"""Trains 200 trees on 100 synthetic features. Writes the model, and prints rows with scikit-learn's classes."""

import json
import sys
from pathlib import Path

import numpy as np
from skl2onnx import to_onnx
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier


def main() -> None:
    features, targets = make_classification(3000, 100, n_informative=30, n_classes=3, random_state=0)
    features = features.round(4)
    model = RandomForestClassifier(200, max_depth=8, random_state=0).fit(features[:2000], targets[:2000])
    Path(sys.argv[1]).write_bytes(to_onnx(model, features[:1].astype(np.float32)).SerializeToString())
    json.dump({"rows": features[2000:].tolist(), "classes": model.predict(features[2000:]).tolist()}, sys.stdout)


if __name__ == "__main__":
    main()
