"""A real PostgreSQL server of our own, on loopback, in a temporary folder."""

import itertools
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

lazy import psycopg

PASSWORD = "open-sesame-42"


def programs():
    """The folder of the server's programs, or None. Debian keeps them off the path."""
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
    return next((Path(program).resolve().parent for program in found if program), None)


def pgbouncer():
    """PgBouncer's program, or None. Debian keeps it off an ordinary user's path."""
    return shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def _signal(processes, number):
    for process in processes:
        with suppress(ProcessLookupError):
            os.kill(process, number)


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
        schema = f"gallery_{next(self._schemas)}"
        with psycopg.connect(self.address()) as connection:
            connection.execute(f"CREATE SCHEMA {schema}")
        return f"{self.address()}?options=-csearch_path%3D{schema}"

    def emptied_database(self):
        """The address of a database with nothing in it, so that all its files can be searched."""
        with psycopg.connect(self.address(), autocommit=True) as connection:
            if not connection.execute("SELECT FROM pg_database WHERE datname = 'scratch'").rowcount:
                connection.execute("CREATE DATABASE scratch")
        with psycopg.connect(self.address("scratch")) as connection:
            connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        return self.address("scratch") + "?sslmode=disable"

    def address(self, database="postgres"):
        return f"postgresql://door:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    @contextmanager
    def frozen(self):
        """The server's processes stand still, as in a paused machine. Its sockets stay open."""
        with psycopg.connect(self.address()) as connection:
            others = "SELECT pid FROM pg_stat_activity WHERE pid <> pg_backend_pid()"
            processes = [pid for (pid,) in connection.execute(others)]
        processes.append(int((self.folder / "data/postmaster.pid").read_text().split()[0]))
        try:
            _signal(processes, signal.SIGSTOP)
            yield
        finally:
            _signal(processes, signal.SIGCONT)

    @contextmanager
    def pooler(self):
        """The port of a PgBouncer in transaction mode, whose clients share one connection."""
        port, users, settings = free_port(), self.folder / "users", self.folder / "pooler.ini"
        users.write_text(f'"door" "{PASSWORD}"\n')
        settings.write_text(
            f"[databases]\n* = host=127.0.0.1 port={self.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            f"auth_type = plain\nauth_file = {users}\n"
            "pool_mode = transaction\ndefault_pool_size = 1\n"
        )
        command = [pgbouncer(), settings]
        with subprocess.Popen(command, user=self._user, stderr=subprocess.DEVNULL) as pooler:
            try:
                while pooler.poll() is None and not _is_listening(port):
                    time.sleep(0.02)
                yield port
            finally:
                pooler.kill()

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
