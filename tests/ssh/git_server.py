"""A Git server over SSH that works as hosting services do: it takes any key that it knows, and then asks
whether that key may have the repository."""

import asyncio
import shlex
import threading

import asyncssh

from tests.agent.services import GIT_VARIABLES, commit, git


class GitServer:
    def __init__(self, root, address="127.0.0.1"):
        self.root, self._rights = root, {}
        self._loop = asyncio.new_event_loop()
        self._host_key = asyncssh.generate_private_key("ssh-ed25519")
        self._server = self._loop.run_until_complete(self._listen(address))
        self.server = f"{address}:{self._server.get_port()}"
        public = self._host_key.export_public_key().decode().strip()
        self.known_hosts = f"[{address}]:{self._server.get_port()} {public}"
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def add(self, name, files):
        """Make a repository, and give its address."""
        commit(self.root / "work" / name, files)
        git(self.root, "clone", "--bare", f"work/{name}", name)
        return f"ssh://git@{self.server}/{name}"

    def allow(self, public_key, *names):
        self._rights.setdefault(asyncssh.import_public_key(public_key).get_fingerprint(), set()).update(names)

    def close(self):
        self._loop.call_soon_threadsafe(self._server.close)

    async def _listen(self, address):
        rights = self._rights

        class Visit(asyncssh.SSHServer):
            def connection_made(self, connection):
                self.connection = connection

            def public_key_auth_supported(self):
                return True

            def validate_public_key(self, username, key):
                self.connection.set_extra_info(repositories=rights.get(key.get_fingerprint()))
                return key.get_fingerprint() in rights

        return await asyncssh.listen(
            address,
            0,
            server_factory=Visit,
            server_host_keys=[self._host_key],
            process_factory=self._serve,
            encoding=None,
        )

    async def _serve(self, process):
        program, path = shlex.split(process.command)
        if (name := path.strip("/")) not in process.get_extra_info("repositories"):
            process.stderr.write(b"ERROR: Repository not found.\n")
            return process.exit(1)
        pipe = asyncio.subprocess.PIPE
        local = await asyncio.create_subprocess_exec(
            "git", program.removeprefix("git-"), self.root / name, stdin=pipe, stdout=pipe, env=GIT_VARIABLES
        )

        async def feed():
            while block := await process.stdin.read(2**16):
                local.stdin.write(block)
            local.stdin.close()

        feeding = asyncio.create_task(feed())
        while block := await local.stdout.read(2**16):
            process.stdout.write(block)
        feeding.cancel()
        return process.exit(await local.wait())
