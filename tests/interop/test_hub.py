"""Drives stoker::hub and the real huggingface_hub against one mock, and compares what they do."""

import http.server
import json
import os
import random
import shutil
import ssl
import subprocess
import tempfile
import threading
import unittest
from pathlib import Path
from unittest import mock

import huggingface_hub
from huggingface_hub import HfApi, constants, hf_hub_download, scan_cache_dir, try_to_load_from_cache
from huggingface_hub.errors import EntryNotFoundError

TOOL = Path(os.environ["STOKER_PROGRAMS"]) / "stoker-interop-hub"
BYTES = random.Random(0).randbytes(11_500)
FILES = {
    "config.json": b'{"model_type": "bert"}',
    "empty.bin": b"",
    "model.safetensors": BYTES,
    "small.bin": BYTES[:300],
    "sub/naïve #1.txt": BYTES[:7000],
}


def run_tool(environment, *arguments):
    return subprocess.run([TOOL, *map(str, arguments)], env=environment, capture_output=True, text=True, check=False)


def layout(cache):
    """Each file's bytes and each link's target, without locks and what only Python keeps."""
    paths = [path for path in cache.glob("models--*/**/*") if not path.is_dir()]
    return {str(path.relative_to(cache)): path.readlink() if path.is_symlink() else path.read_bytes() for path in paths}


class WithHome(unittest.TestCase):
    def setUp(self):
        self.home = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.cache = self.home / "hub"
        self.environment = {"HF_HOME": str(self.home)}
        self.configure_python(HF_HUB_OFFLINE=True, HF_HUB_DISABLE_XET=True, HF_HUB_DISABLE_TELEMETRY=True)

    def configure_python(self, **settings):
        """It has read the environment on import, so its constants are what is left to change."""
        self.enterContext(mock.patch.multiple(constants, **settings))

    def stoker(self, *arguments, **variables):
        result = run_tool(self.environment | variables, *arguments)
        self.assertEqual(result.returncode, 0, result.stderr)
        return result.stdout


class WithMock(WithHome):
    def setUp(self):
        super().setUp()
        self.start_mock()
        self.enterContext(mock.patch.dict(os.environ, no_proxy="*", NO_PROXY="*"))
        huggingface_hub.utils.disable_progress_bars()
        self.folder = self.home / "model"
        for name, content in FILES.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_bytes(content)

    def start_mock(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.server = self.enterContext(subprocess.Popen([TOOL, "serve"], **pipes))
        endpoint, token = self.server.stdout.readline().split()
        template = endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        self.configure_python(ENDPOINT=endpoint, HUGGINGFACE_CO_URL_TEMPLATE=template, HF_HUB_OFFLINE=False)
        self.api = HfApi(endpoint=endpoint, token=token)
        self.environment |= {"HF_ENDPOINT": endpoint, "HF_TOKEN": token}

    def posts(self):
        """What was posted since the last call: one item for each JSON line, and for each object of an LFS batch."""
        print(file=self.server.stdin, flush=True)
        items = []
        for request in json.loads(self.server.stdout.readline()):
            for body in map(json.loads, request["body"].splitlines()):
                parts = [body | {"objects": [one]} for one in body["objects"]] if "objects" in body else [body]
                items += [json.dumps(request | {"body": part}, sort_keys=True) for part in parts]
        return sorted(items)

    def python_upload(self, branch="main"):
        model = self.api.create_repo("tiny", private=True, exist_ok=True).repo_id
        if branch != "main":
            self.api.create_branch(model, branch=branch, exist_ok=True)
        return self.api.upload_folder(repo_id=model, folder_path=self.folder, revision=branch, commit_message="É").oid

    def python_download(self, name, cache, **options):
        return Path(self.api.hf_hub_download("ada/tiny", name, cache_dir=cache, **options))


class Uploads(WithMock):
    def test_both_clients_send_the_same(self):
        commit = self.python_upload("try/1")
        expected = self.posts()
        self.start_mock()
        self.assertEqual(self.stoker("upload", "tiny", self.folder, "try/1", "É"), commit)
        self.assertEqual(self.posts(), expected)
        for step in ("create", "branch", "preupload", "batch", "complete-parts", "verify", "commit"):
            self.assertIn(step, "".join(expected))

    def test_python_reads_the_upload_and_finds_nothing_to_add(self):
        commit = self.stoker("upload", "tiny", self.folder, "main", "First")
        self.assertEqual({name: self.python_download(name, self.cache).read_bytes() for name in FILES}, FILES)
        self.assertTrue(self.api.model_info("ada/tiny").private)
        with self.assertLogs("huggingface_hub", "WARNING"):
            self.assertEqual(self.python_upload(), commit)


class Cache(WithMock):
    def setUp(self):
        super().setUp()
        self.commit = self.python_upload()

    def fill_by_python(self, cache):
        paths = {name: self.python_download(name, cache) for name in FILES}
        with self.assertRaises(EntryNotFoundError):
            self.python_download("absent.json", cache)
        return paths

    def test_both_clients_write_the_same_cache(self):
        self.fill_by_python(self.home / "python")
        paths = {name: self.stoker("find", "ada/tiny", name, "main") for name in [*FILES, "absent.json"]}
        self.assertEqual(layout(self.cache), layout(self.home / "python"))
        self.assertEqual(len(layout(self.cache)), 2 * len(FILES) + 2)
        for name in FILES:
            self.assertEqual(self.python_download(name, self.cache, local_files_only=True), Path(paths[name]))
        self.assertIs(try_to_load_from_cache("ada/tiny", "absent.json", self.cache), huggingface_hub._CACHED_NO_EXIST)
        self.assertEqual(scan_cache_dir(self.cache).warnings, [])

    def test_stoker_reads_pythons_cache_offline(self):
        for name, path in (self.fill_by_python(self.cache) | {"absent.json": ""}).items():
            for revision in ("main", self.commit):
                result = run_tool(self.environment | {"HF_HUB_OFFLINE": "1"}, "find", "ada/tiny", name, revision)
                self.assertEqual((result.stdout, result.stderr), (str(path), ""))


class OneFile(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(200)
        for name, value in {"ETag": 'W/"no-hash"', "X-Repo-Commit": "a" * 40, "Content-Length": "2"}.items():
            self.send_header(name, value)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(b"{}")

    def log_message(self, *_):
        pass


class Certificates(WithHome):
    def test_a_server_is_trusted_only_through_the_variables(self):
        key, certificate = self.home / "key.pem", self.home / "certificate.pem"
        command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=mock -addext subjectAltName=IP:127.0.0.1"
        subprocess.run([*command.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key)
        server = self.enterContext(http.server.HTTPServer(("127.0.0.1", 0), OneFile))
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.handle_error = lambda *_: None  # A client that does not trust it hangs up.
        threading.Thread(target=server.serve_forever).start()
        self.addCleanup(server.shutdown)
        self.environment["HF_ENDPOINT"] = f"https://127.0.0.1:{server.server_port}"

        refused = run_tool(self.environment, "find", "a/b", "config.json", "main")
        self.assertEqual(refused.returncode, 2)
        self.assertIn("set SSL_CERT_FILE", refused.stderr)
        for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
            path = self.stoker("find", "a/b", "config.json", "main", **{name: str(certificate)})
            self.assertEqual(Path(path).read_text(), "{}")
            shutil.rmtree(self.cache)


class RealModel(WithHome):
    """The one test that leaves the machine. It sends no token."""

    def test_python_finds_a_real_download_offline(self):
        model = "sentence-transformers/all-MiniLM-L6-v2"
        network = ("_proxy", "ssl_cert_file", "ssl_cert_dir", "_ca_bundle", "hf_endpoint", "_timeout")
        self.environment |= {name: value for name, value in os.environ.items() if name.lower().endswith(network)}
        path = self.stoker("find", model, "config.json", "main")
        self.assertEqual(json.loads(Path(path).read_text())["hidden_size"], 384)
        found = hf_hub_download(model, "config.json", cache_dir=self.cache, token=False, local_files_only=True)
        self.assertEqual(found, path)
        self.assertEqual(self.stoker("find", model, "model.safetensors.index.json", "main"), "")


if __name__ == "__main__":
    unittest.main()
