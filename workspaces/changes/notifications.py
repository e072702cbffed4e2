"""Prompts sent through Redis after a commit. Everyone also looks for themselves, so any may be lost."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from uuid import UUID

import redis
import redis.asyncio
from celery import Celery
from django.conf import settings
from django.db import transaction
from kombu.exceptions import KombuError

from workspaces import wake

log = logging.getLogger(__name__)

CHANNEL = "podbay:sessions"
PAUSE_AFTER_FAILURE_SECONDS = 2
_paused_until = 0.0


def wake_host(host: str, subject: UUID) -> None:
    def send() -> None:
        _hosts().send_task(wake.WAKE_TASK, [str(subject)], queue=wake.queue_name(host), expires=60)

    transaction.on_commit(lambda: _try(send))


def sessions_changed(*ids: UUID) -> None:
    if ids:
        transaction.on_commit(lambda: _try(lambda: _redis().publish(CHANNEL, " ".join(map(str, ids)))))


def _try(send: Callable[[], object]) -> None:
    global _paused_until
    if not settings.BROKER_URL or time.monotonic() < _paused_until:
        return
    try:
        send()
    except (OSError, KombuError, redis.RedisError) as error:
        # Otherwise every request would wait out a connection timeout for each of its prompts.
        _paused_until = time.monotonic() + PAUSE_AFTER_FAILURE_SECONDS
        log.warning("Redis cannot be reached, so changes take a few seconds to be noticed: %s", error)


@cache
def _hosts() -> Celery:
    return wake.wake_app(settings.CELERY_BROKER_URL)


@cache
def _redis() -> redis.Redis:
    return redis.Redis.from_url(settings.BROKER_URL, socket_timeout=1, socket_connect_timeout=1)


class Listener:
    """One subscription for a whole process, shared by all who follow a session."""

    def __init__(self) -> None:
        self._followers: dict[str, set[asyncio.Event]] = defaultdict(set)
        self._task: asyncio.Task[None] | None = None

    @contextmanager
    def follow(self, session_id: UUID) -> Iterator[asyncio.Event]:
        if settings.BROKER_URL and (self._task is None or self._task.done()):
            self._task = asyncio.create_task(self._listen())
        key, changed = str(session_id), asyncio.Event()
        self._followers[key].add(changed)
        try:
            yield changed
        finally:
            self._followers[key].discard(changed)
            if not self._followers[key]:
                del self._followers[key]

    async def _listen(self) -> None:
        while True:
            try:
                async with redis.asyncio.from_url(settings.BROKER_URL) as client, client.pubsub() as channel:
                    await channel.subscribe(CHANNEL)
                    while True:
                        if message := await channel.get_message(ignore_subscribe_messages=True, timeout=2):
                            self._prompt(message["data"].decode().split())
            except (OSError, redis.RedisError):
                await asyncio.sleep(PAUSE_AFTER_FAILURE_SECONDS)

    def _prompt(self, keys: list[str]) -> None:
        for key in keys:
            for changed in self._followers.get(key, ()):
                changed.set()


listener = Listener()
