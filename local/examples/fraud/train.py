"""Trains a toy fraud model on made-up payments, and writes fraud.onnx beside this file.

It needs the packages of ../iris/requirements.txt.
"""

from pathlib import Path

import numpy as np
from skl2onnx import to_onnx
from sklearn.linear_model import LogisticRegression

PAYMENTS = 20_000


def main() -> None:
    """Makes fraud likelier for a payment that is large for its customer, or abroad."""
    random = np.random.default_rng(0)
    log_ratio = random.normal(0, 1, PAYMENTS)
    abroad = random.random(PAYMENTS) < 0.15
    fraud = random.logistic(size=PAYMENTS) < 1.5 * log_ratio + 2 * abroad - 4
    features = np.column_stack([log_ratio, abroad]).astype(np.float32)
    model = LogisticRegression().fit(features, fraud.astype(np.int64))
    exported = to_onnx(model, features[:1], name="fraud")
    Path(__file__).with_name("fraud.onnx").write_bytes(exported.SerializeToString())


if __name__ == "__main__":
    main()
