"""A PostgreSQL server of a test's own."""

import glob
import os
import pwd
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.agent.harness import open_folder
from tests.support.installation import free_ports
from tests.support.needs import need


class Postgres:
    def __init__(self):
        found = [*sorted(glob.glob("/usr/lib/postgresql/*/bin/initdb"), reverse=True), shutil.which("initdb")]
        need("PostgreSQL", found[0], "install it, for example with apt install postgresql")
        self.programs, self.folder, self.port = Path(found[0]).resolve().parent, open_folder(), free_ports()
        self.url = f"postgresql://podbay@127.0.0.1:{self.port}/postgres"
        self._user = {}
        if os.geteuid() == 0:  # it refuses to run as root
            nobody = pwd.getpwnam("nobody")
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
            self._user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        self._run("initdb", "--username=podbay", "--auth=trust", "--encoding=UTF8", "--no-sync")

    def start(self):
        options = f"-p {self.port} -k {self.folder} -c listen_addresses=127.0.0.1 -c fsync=off"
        self._run("pg_ctl", "start", "--wait", "--log", self.folder / "log", "--options", options)

    def stop(self, mode="immediate"):
        self._run("pg_ctl", "stop", "--wait", "--mode", mode)

    def _run(self, program, *arguments):
        command = [self.programs / program, "--pgdata", self.folder / "data", *arguments]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, cwd=self.folder, **self._user)


@contextmanager
def running_postgres():
    server = Postgres()
    server.start()
    try:
        yield server
    finally:
        server.stop()
        shutil.rmtree(server.folder)
