"""A real RTSP server and an MJPEG camera, on loopback."""

import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, suppress

from postgres import free_port
from receiver import LoopbackServer

USER, PASSWORD = "admin", "open@sesame!42"


def mediamtx():
    """The RTSP server's program, or None."""
    return shutil.which("mediamtx")


class RtspServer:
    """MediaMTX, over TCP alone. Anybody may publish, and readers need the password."""

    def __init__(self, folder):
        self.port, self.settings = free_port(), folder / "mediamtx.yml"
        reader = {"user": USER, "pass": PASSWORD, "permissions": [{"action": "read"}]}
        publisher = {"user": "any", "permissions": [{"action": "publish"}]}
        settings = dict.fromkeys(["rtmp", "hls", "webrtc", "srt"], False) | {
            "logLevel": "error",
            "rtspAddress": f"127.0.0.1:{self.port}",
            "rtspTransports": ["tcp"],
            "authInternalUsers": [reader, publisher],
            "paths": {"all_others": {}},
        }
        self.settings.write_text(json.dumps(settings))
        self._processes = ExitStack()

    def url(self, path):
        return f"rtsp://{USER}:{PASSWORD}@127.0.0.1:{self.port}/{path}"

    def start(self):
        self.process = self._run([mediamtx(), self.settings], stdout=subprocess.DEVNULL)
        while self.process.poll() is None:
            with suppress(ConnectionError), socket.create_connection(("127.0.0.1", self.port)):
                return
            time.sleep(0.02)
        raise RuntimeError("MediaMTX did not start.")

    def publish(self, path, *source, **options):
        """Have FFmpeg send a `source`, which is given as its options, without coding it again."""
        target = "-c", "copy", "-f", "rtsp", "-rtsp_transport", "tcp"
        command = ["ffmpeg", "-v", "quiet", "-nostdin", *source, *target]
        return self._run([*command, f"rtsp://127.0.0.1:{self.port}/{path}"], **options)

    def signal(self, number):
        os.kill(self.process.pid, number)

    def kill(self):
        self._processes.close()

    def _run(self, command, **options):
        process = self._processes.enter_context(subprocess.Popen(command, **options))
        self._processes.callback(process.kill)
        return process

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.kill()


class MjpegCamera(LoopbackServer):
    """It sends its `jpeg` twenty times a second, and counts the `requests` that it gets."""

    def __init__(self, jpeg):
        super().__init__()
        self.jpeg, self.requests = jpeg, []

    @property
    def url(self):
        return f"http://{USER}:{PASSWORD}@127.0.0.1:{self.port}/video?pwd={PASSWORD}"

    def answer(self, request):
        server = self.server
        self.requests.append(request.headers["Authorization"])
        if not request.headers["Authorization"]:
            request.send_response(401)
            request.send_header("WWW-Authenticate", 'Basic realm="camera"')
            return request.end_headers()
        request.send_response(200)
        request.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        request.end_headers()
        while self.is_flowing.wait() and self.server is server:
            head = (
                f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(self.jpeg)}\r\n\r\n"
            )
            request.wfile.write(head.encode() + self.jpeg + b"\r\n")
            time.sleep(0.05)
