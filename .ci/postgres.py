"""A PostgreSQL server of one's own, on loopback, in a temporary folder.

Usage: postgres.py COMMAND...

It runs the command with the server's address in LAAS_TEST_POSTGRES, and then stops the server.
"""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

PASSWORD = "synthetic-password"
# PostgreSQL will not run as root.
USER = "nobody" if os.getuid() == 0 else None


def program(name: str) -> str:
    """Debian keeps the server's programs off the path."""
    found = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    return str(found[-1]) if found else name


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return int(taken.getsockname()[1])


def until(condition: Callable[[], object], what: str, seconds: float = 90) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(what)
        time.sleep(0.05)


class Postgres:
    def __init__(self, folder: Path, settings: list[str]) -> None:
        self.folder, self.settings, self.port = folder, settings, free_port()
        self.process: subprocess.Popen[bytes] | None = None
        self.own(folder)
        (folder / "password").write_text(PASSWORD)
        words = "-D data -U postgres -E UTF8 --no-locale -N -A scram-sha-256 --pwfile password"
        initdb = [program("initdb"), *words.split()]
        subprocess.run(initdb, cwd=folder, user=USER, check=True, stdout=subprocess.DEVNULL)

    def own(self, path: Path) -> None:
        if USER:
            shutil.chown(path, USER)

    def address(self, database: str = "postgres", role: str = "postgres") -> str:
        return f"postgres://{role}:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def start(self) -> None:
        settings = ["listen_addresses=127.0.0.1", "unix_socket_directories=", *self.settings]
        command = [program("postgres"), "-D", "data", "-p", str(self.port)]
        command += [f"--{setting}" for setting in settings]
        ready = [program("pg_isready"), "-q", "-h", "127.0.0.1", "-p", str(self.port)]

        def is_up() -> bool:
            # It refuses to start until the last of a killed server's processes has gone.
            if self.process is None or self.process.poll() is not None:
                with (self.folder / "log").open("a") as log:
                    self.process = subprocess.Popen(command, cwd=self.folder, user=USER, stderr=log)
            return subprocess.run(ready, check=False).returncode == 0

        until(is_up, "PostgreSQL to start")

    def kill(self) -> None:
        """Ends the server and each of its processes at once, with no chance to write anything."""
        assert self.process
        pid = self.process.pid
        self.process.send_signal(signal.SIGSTOP)
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            os.kill(int(child), signal.SIGKILL)
        self.process.kill()
        self.process.wait()

    def stop(self) -> None:
        if self.process and self.process.poll() is None:
            self.process.send_signal(signal.SIGINT)
            self.process.wait()

    def snapshot(self) -> None:
        """Copies the server's files, as a snapshot of its disk does."""
        self.stop()
        subprocess.run(["cp", "-aT", "data", "snapshot"], cwd=self.folder, check=True)
        self.start()

    def put_back(self) -> None:
        self.stop()
        shutil.rmtree(self.folder / "data")
        (self.folder / "snapshot").rename(self.folder / "data")
        self.start()

    @contextmanager
    def standby(self, synchronous: bool) -> Iterator["Postgres"]:
        """A second server, which follows this one."""
        with postgres() as second:
            second.stop()
            shutil.rmtree(second.folder / "data")
            copy = [program("pg_basebackup"), "-RN", "-cfast", "-Ddata", "-d", self.address()]
            subprocess.run(copy, cwd=second.folder, user=USER, check=True)
            second.start()
            try:
                self.sql(f"ALTER SYSTEM SET synchronous_standby_names = '{'*' * synchronous}'")
                self.sql("SELECT pg_reload_conf()")
                yield second
            finally:
                self.start()
                self.sql("ALTER SYSTEM RESET synchronous_standby_names")
                self.sql("SELECT pg_reload_conf()")

    def sql(self, text: str, database: str = "postgres", role: str = "postgres") -> str:
        """What the statement printed, or its error."""
        command = [program("psql"), "-XAtq", self.address(database, role), "-c", text]
        done = subprocess.run(command, check=False, capture_output=True, text=True)
        return (done.stdout + done.stderr).strip()

    def database(self, name: str) -> str:
        """Makes one that `owner` owns, and gives that role's address for it."""
        for role in ["owner", "serving"]:
            self.sql(f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'")
        assert self.sql(f"CREATE DATABASE {name} OWNER owner") == ""
        return self.address(name, "owner")


@contextmanager
def postgres(*settings: str, under: Path | None = None) -> Iterator[Postgres]:
    with tempfile.TemporaryDirectory(dir=under) as name:
        server = Postgres(Path(name), list(settings))
        try:
            server.start()
            yield server
        finally:
            server.stop()


def main() -> int:
    # These tests cut no power, and connect thousands of times.
    with postgres("fsync=off", "max_connections=300") as server:
        (server.folder / "data/pg_hba.conf").write_text("host all all 127.0.0.1/32 trust\n")
        server.sql("SELECT pg_reload_conf()")
        os.environ["LAAS_TEST_POSTGRES"] = server.address().removesuffix("/postgres")
        return subprocess.run(sys.argv[1:], check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
