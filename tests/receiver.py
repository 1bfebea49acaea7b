"""A webhook's receiver on loopback, which can fail, stall, die and come back."""

import base64
import hmac
import json
import queue
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

SECRET = "whsec_" + base64.b64encode(b"the receiver's secret").decode()


class LoopbackServer:
    """Answers each request by `answer(request)`. After `kill`, it can `start` on the same port."""

    port = 0

    def __init__(self):
        self.is_flowing = threading.Event()
        self.is_flowing.set()

    def start(self):
        owner = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                try:
                    owner.answer(self)
                except ConnectionError:
                    self.close_connection = True

            do_POST = do_GET

            def log_message(self, *details):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        self.port = self.server.server_port
        threading.Thread(target=self.server.serve_forever, args=[0.02], daemon=True).start()

    def kill(self):
        server, self.server = self.server, None
        if server:
            server.shutdown()
            server.server_close()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.is_flowing.set()
        self.kill()


class Post(NamedTuple):
    event: dict
    headers: dict
    is_signed: bool
    received: float


class Receiver(LoopbackServer):
    """It answers with its `statuses` in turn, and then with 204."""

    def __init__(self, *statuses):
        super().__init__()
        self.statuses, self.posts = list(statuses), queue.Queue()

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/secret-path"

    def next(self):
        return self.posts.get(timeout=30)

    def answer(self, request):
        headers = {key.lower(): value for key, value in request.headers.items()}
        body = request.rfile.read(int(headers["content-length"]))
        signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
        digest = hmac.digest(base64.b64decode(SECRET.removeprefix("whsec_")), signed, "sha256")
        is_signed = headers["webhook-signature"] == f"v1,{base64.b64encode(digest).decode()}"
        status = self.statuses.pop(0) if self.statuses else 204
        self.posts.put(Post(json.loads(body), headers, is_signed, time.time()))
        self.is_flowing.wait()
        request.send_response(status)
        request.send_header("Location", self.url)
        request.end_headers()
