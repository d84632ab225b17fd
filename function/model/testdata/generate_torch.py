"""Writes a PyTorch network as torch.onnx.export does, with PyTorch's own answers.

Usage: python generate_torch.py FOLDER, with torch, onnxscript and scikit-learn installed.
By default the batch size is fixed at the example's, and the weights go in a second file.
"""

import json
import sys
from pathlib import Path

import torch
from sklearn.datasets import load_wine
from sklearn.preprocessing import scale


def main(folder: Path) -> None:
    """Trains one network on the wine data and exports it in several shapes."""
    torch.manual_seed(0)
    wine = load_wine()
    data, targets = torch.tensor(scale(wine.data), dtype=torch.float32), torch.tensor(wine.target)
    network = torch.nn.Sequential(torch.nn.Linear(13, 24), torch.nn.ReLU(), torch.nn.Linear(24, 3))
    optimizer = torch.optim.Adam(network.parameters(), lr=0.01)
    for _ in range(30):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(network(data), targets).backward()
        optimizer.step()

    rows = data[::5]
    with_softmax = torch.nn.Sequential(network, torch.nn.Softmax(dim=-1))
    scores, probabilities = network(rows).tolist(), with_softmax(rows).tolist()
    names = wine.target_names[network(rows).argmax(dim=1)].tolist()
    classified = {"values": names, "classes": wine.target_names.tolist(), "probabilities": probabilities}
    for name, module, example, answers in [
        ("torch_scores", network, data[:1], {"values": scores}),
        ("torch_unbatched", network, data[0], {"values": scores}),
        ("torch_batch_of_8", with_softmax, data[:8], classified),
    ]:
        program = torch.onnx.export(module.eval(), (example,))
        for node in program.model.graph:
            node.metadata_props.clear()  # stack traces, with local paths
        program.save(folder / f"{name}.onnx", external_data=True)
        (folder / f"{name}.json").write_text(
            json.dumps({"rows": rows.tolist(), **answers}, separators=(",", ":")) + "\n"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
