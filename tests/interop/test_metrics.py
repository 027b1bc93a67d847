"""Compares the streaming metrics with scikit-learn's, on one rank and on two."""

import os
import socket
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy
from safetensors.numpy import load_file
from scipy.special import softmax
from sklearn import metrics

TOOL = Path(os.environ["STOKER_PROGRAMS"]) / "stoker-interop-metrics"
CLASS_SCORES = {
    "precision": metrics.precision_score,
    "recall": metrics.recall_score,
    "f1": metrics.f1_score,
    "dice": metrics.f1_score,
    "iou": metrics.jaccard_score,
}


def class_scores(labels, chosen):
    expected = {}
    for name, score in CLASS_SCORES.items():
        expected[f"eval_{name}"] = score(labels, chosen, average="macro")
        expected |= {f"eval_{name}_{i}": each for i, each in enumerate(score(labels, chosen, average=None))}
    return expected


def curve_scores(truth, scores):
    return {
        "eval_roc_auc": metrics.roc_auc_score(truth, scores),
        "eval_average_precision": metrics.average_precision_score(truth, scores),
    }


class ScikitLearn(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.random = numpy.random.default_rng(0)

    def evaluate(self, kind, ranks):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            job = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(probe.getsockname()[1]), "WORLD_SIZE": str(ranks)}
        command = [TOOL, kind, "data.npz", "results.safetensors"]
        places = [os.environ | job | {"RANK": str(rank), "LOCAL_RANK": str(rank)} for rank in range(ranks)]
        children = [subprocess.Popen(command, cwd=self.folder, env=place) for place in places]
        self.assertEqual([child.wait(120) for child in children], [0] * ranks)
        return load_file(self.folder / "results.safetensors")

    def compare(self, kind, predictions, labels, expected):
        numpy.savez(self.folder / "data.npz", inputs=predictions, labels=labels)
        for ranks in (1, 2):
            results = self.evaluate(kind, ranks)
            for name, value in expected.items():
                numpy.testing.assert_allclose(results[name], value, rtol=1e-10, err_msg=f"{name} on {ranks} ranks")

    def test_classes(self):
        labels = self.random.choice(4, 101, p=[0.5, 0.3, 0.15, 0.05])
        logits = self.random.normal(size=(101, 4)) + numpy.eye(4)[labels]
        expected = class_scores(labels, logits.argmax(1)) | curve_scores(numpy.eye(4)[labels], softmax(logits, 1))
        expected["eval_top_2_accuracy"] = metrics.top_k_accuracy_score(labels, logits, k=2)
        expected["confusion_matrix"] = metrics.confusion_matrix(labels, logits.argmax(1))
        self.compare("classes", logits, labels, expected)

    def test_several_labels_with_tied_scores(self):
        labels = self.random.integers(2, size=(101, 4))
        logits = (self.random.normal(size=(101, 4)) + labels).round(1)
        self.compare("multi_label", logits, labels, class_scores(labels, logits > 0) | curve_scores(labels, logits))

    def test_regression(self):
        targets = self.random.normal([0, 1000, -5], [1, 10, 0.1], (101, 3))
        predictions = targets + self.random.normal(size=targets.shape)
        expected = {
            "eval_mse": metrics.mean_squared_error(targets, predictions),
            "eval_rmse": metrics.root_mean_squared_error(targets.ravel(), predictions.ravel()),
            "eval_mae": metrics.mean_absolute_error(targets, predictions),
            "eval_r2": metrics.r2_score(targets, predictions),
        }
        self.compare("regression", predictions, targets, expected)
