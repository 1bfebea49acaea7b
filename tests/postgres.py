"""A real PostgreSQL server of our own, on loopback, in a temporary folder."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

PASSWORD = "open-sesame-42"


def programs():
    """The folder of the server's programs, or None. Debian keeps them off the path."""
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
    return next((Path(program).resolve().parent for program in found if program), None)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Server:
    def __init__(self):
        self.folder, self.port = Path(tempfile.mkdtemp()), free_port()
        self._schemas = itertools.count()
        # PostgreSQL refuses to run as root.
        self._user = "nobody" if hasattr(os, "geteuid") and os.geteuid() == 0 else None
        (self.folder / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(self.folder, self._user)
        self._run(
            *("initdb", "-U", "door", "--pwfile", self.folder / "password"),
            *("-A", "password", "-E", "UTF8", "--no-locale", "--no-sync"),
        )

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories="
        self._run("pg_ctl", "start", "-w", "-o", options, "-l", self.folder / "log")

    def stop(self):
        """As in a crash: the server must recover from its log when it starts again."""
        self._run("pg_ctl", "stop", "-w", "-m", "immediate")

    def new_address(self):
        """The address of a schema that nothing else uses."""
        import psycopg

        schema = f"gallery_{next(self._schemas)}"
        address = f"postgresql://door:{PASSWORD}@127.0.0.1:{self.port}/postgres"
        with psycopg.connect(address) as connection:
            connection.execute(f"CREATE SCHEMA {schema}")
        return f"{address}?options=-csearch_path%3D{schema}"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.stop()
        shutil.rmtree(self.folder)

    def _run(self, program, *arguments):
        command = [programs() / program, "-D", self.folder / "data", *arguments]
        done = subprocess.run(command, user=self._user, cwd="/", capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
