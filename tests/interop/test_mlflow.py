"""Runs stoker-lm against a real MLflow server on loopback, which is stopped for a while."""

import json
import os
import signal
import socket
import subprocess
import tempfile
import time
import unittest
import urllib.request
from pathlib import Path

from test_interop import PROGRAMS, TEXT

STEPS = 300


class Server:
    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.folder, self.url, self.process = folder, f"http://127.0.0.1:{self.port}", None

    def start(self):
        command = [Path(os.environ["STOKER_MLFLOW"]) / "mlflow", "server", "--port", str(self.port), "--workers", "1"]
        quiet = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
        self.process = subprocess.Popen(
            [*command, "--backend-store-uri", "sqlite:///mlflow.db"],
            cwd=self.folder,
            env=os.environ | quiet,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        while self.process.poll() is None:
            try:
                return self.get("/health")
            except OSError:
                time.sleep(0.2)
        raise AssertionError("the MLflow server did not start")

    def stop(self):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def get(self, path, body=None):
        request = urllib.request.Request(self.url + path, body, {"Content-Type": "application/json"})
        with urllib.request.urlopen(request, timeout=30) as answer:
            return answer.read().decode()

    def api(self, path, body=None):
        return json.loads(self.get("/api/2.0/mlflow/" + path, body and json.dumps(body).encode()))


class Mlflow(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (self.folder / "text").write_text(TEXT)
        self.server = Server(self.folder)
        self.server.start()
        self.addCleanup(self.server.stop)

    def start(self, name, *more):
        flags = f"--text=text --layers=1 --width=16 --context=8 --max_steps={STEPS} --logging_steps=1 --save_steps=50"
        command = [PROGRAMS / "stoker-lm", *flags.split(), "--report_to=html,mlflow", "--resume_from_checkpoint=auto"]
        environment = os.environ | {"MLFLOW_TRACKING_URI": self.server.url, "MLFLOW_EXPERIMENT_NAME": f"{name} & é"}
        process = subprocess.Popen(
            [*command, "--output_dir", name, *more],
            cwd=self.folder,
            env=environment,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        )
        return self.enterContext(process)

    def check_run(self, name):
        experiment = self.server.api(f"experiments/get-by-name?experiment_name={name}%20%26%20%C3%A9")["experiment"]
        (run,) = self.server.api("runs/search", {"experiment_ids": [experiment["experiment_id"]]})["runs"]
        self.assertEqual((run["info"]["status"], run["info"]["run_name"]), ("FINISHED", name))
        self.assertIn({"key": "width", "value": "16"}, run["data"]["params"])
        self.assertIn("eval_loss", [metric["key"] for metric in run["data"]["metrics"]])
        history = self.server.api(
            f"metrics/get-history?run_id={run['info']['run_id']}&metric_key=loss&max_results=9999"
        )["metrics"]
        log = json.loads((self.folder / name / "trainer_state.json").read_text())["log_history"]
        self.assertEqual(
            sorted((each["step"], each["value"]) for each in history),
            [(entry["step"], entry["loss"]) for entry in log if "loss" in entry],
        )
        self.assertEqual(len(history), STEPS)
        report = self.server.get(f"/get-artifact?run_id={run['info']['run_id']}&path=report.html")
        self.assertEqual(report, (self.folder / name / "report.html").read_text())

    def test_runs_survive_a_kill_and_an_outage(self):
        # The first process dies, and its successor must go on with the same run.
        killed = self.start("killed", "--per_device_train_batch_size=400")
        next(line for line in killed.stderr if "step 170 " in line)
        killed.kill()
        killed.wait()
        self.start("killed", "--per_device_train_batch_size=400").communicate()
        self.check_run("killed")

        # The server goes down within a run, and is back before its end.
        paused = self.start("outage", "--per_device_train_batch_size=400")
        next(line for line in paused.stderr if "step 50 " in line)
        self.server.stop()
        next(line for line in paused.stderr if "step 250 " in line)
        paused.send_signal(signal.SIGSTOP)
        self.server.start()
        paused.send_signal(signal.SIGCONT)
        paused.communicate()
        self.check_run("outage")
