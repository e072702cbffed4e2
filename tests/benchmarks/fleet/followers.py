"""Event streams that stay open, as those of people with a workspace's page in a tab."""

import asyncio
import threading
from contextlib import contextmanager

import aiohttp

from tests.agent.control_plane import eventually


class Followers:
    def __init__(self):
        self.open = 0
        self.log_events = 0

    async def follow_all(self, url, tokens_by_session, done):
        unlimited = {"connector": aiohttp.TCPConnector(limit=0), "timeout": aiohttp.ClientTimeout()}
        async with aiohttp.ClientSession(url, **unlimited) as http, asyncio.TaskGroup() as group:
            tasks = []
            for session_id, token in tokens_by_session.items():
                tasks.append(group.create_task(self._follow(http, session_id, token)))
                await asyncio.sleep(0.02)
            await asyncio.to_thread(done.wait)
            for task in tasks:
                task.cancel()

    async def _follow(self, http, session_id, token):
        path, headers = f"/api/v1/sessions/{session_id}/events", {"Authorization": f"Bearer {token}"}
        async with http.get(path, headers=headers, raise_for_status=True) as response:
            await response.content.readline()
            self.open += 1
            try:
                async for line in response.content:
                    self.log_events += line.startswith(b"event: log")
            finally:
                self.open -= 1


@contextmanager
def following(url, tokens_by_session):
    """Keep a stream open on each session, and check that none was dropped."""
    followers, done = Followers(), threading.Event()
    thread = threading.Thread(target=asyncio.run, args=[followers.follow_all(url, tokens_by_session, done)])
    thread.start()
    try:
        eventually(
            lambda: followers.open == len(tokens_by_session), lambda: f"the streams: {followers.open}", 120
        )
        yield followers
        assert followers.open == len(tokens_by_session)
    finally:
        done.set()
        thread.join()
