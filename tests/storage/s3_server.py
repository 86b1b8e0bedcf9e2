"""Moto's S3 on loopback, which also counts its requests and can be made to fail."""

import logging
import os
import secrets
import socket
import threading

import httpx
from werkzeug.serving import make_server

KEY_ID, SECRET = "dummy-key-id", "dummy-secret"
# As S3 does, it quotes the key.
REFUSAL = f"<Error><Code>AccessDenied</Code><AWSAccessKeyId>{KEY_ID}</AWSAccessKeyId></Error>"


class S3Server:
    def __init__(self):
        self.requests = []
        # Given a request's method and path: whether to refuse it.
        self.refuses = lambda method, path: False
        # Given the same: does whatever is to happen before its body is read.
        self.delays = lambda method, path: None
        self._server = make_server("127.0.0.1", 0, self._answer, threaded=True)
        self._bucket = f"test-{secrets.token_hex(6)}"
        self.url = f"s3://{self._bucket}/some/prefix"
        self.endpoint = f"http://127.0.0.1:{self._server.port}"
        self.variables = {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": KEY_ID,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_METADATA_ENDPOINT": self.endpoint,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "AWS_CONFIG_FILE": os.devnull,
            "BOTO_CONFIG": os.devnull,
        }

    def start(self):
        from moto.server import DomainDispatcherApplication, create_backend_app

        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        self._moto = DomainDispatcherApplication(create_backend_app)
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        httpx.put(f"{self.endpoint}/{self._bucket}", trust_env=False, timeout=60).raise_for_status()

    def close(self):
        if hasattr(self, "_moto"):
            self._server.shutdown()

    def _answer(self, request, respond):
        method, path = request["REQUEST_METHOD"], request["PATH_INFO"]
        self.requests.append((method, path))
        self.delays(method, path)
        if self.refuses(method, path):
            respond("403 Forbidden", [])
            return [REFUSAL.encode()]
        return self._moto(request, respond)


def deaf_endpoint():
    """A port of our own that refuses connections, and the socket that reserves it."""
    reserved = socket.socket()
    reserved.bind(("127.0.0.1", 0))
    return reserved, f"http://127.0.0.1:{reserved.getsockname()[1]}"
