"""Notifications through Redis after a commit. They only make others look sooner, so any may be lost."""

import asyncio
import logging
import time
from collections.abc import Callable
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
    """Have a host sync now. `subject` is the session or storage task that it will find."""

    def send() -> None:
        _hosts().send_task(wake.WAKE_TASK, [str(subject)], queue=wake.queue_name(host), expires=60)

    transaction.on_commit(lambda: _try(send))


def sessions_changed(*ids: UUID) -> None:
    """Tell those who follow these sessions."""
    if ids:
        transaction.on_commit(lambda: _try(lambda: _redis().publish(CHANNEL, " ".join(map(str, ids)))))


def _try(send: Callable[[], object]) -> None:
    global _paused_until
    if not settings.BROKER_URL or time.monotonic() < _paused_until:
        return
    try:
        send()
    except (OSError, KombuError, redis.RedisError) as error:
        # Otherwise every request would wait out a connection timeout for each of its notifications.
        _paused_until = time.monotonic() + PAUSE_AFTER_FAILURE_SECONDS
        log.warning("Redis cannot be reached, so changes take a few seconds to be noticed: %s", error)


@cache
def _hosts() -> Celery:
    return wake.wake_app(settings.CELERY_BROKER_URL)


@cache
def _redis() -> redis.Redis:
    return redis.Redis.from_url(settings.BROKER_URL, socket_timeout=1, socket_connect_timeout=1)


async def listen(on_change: Callable[[set[UUID]], None]) -> None:
    """Pass on the ids of sessions that have changed, until cancelled. Without Redis, return at once."""
    while settings.BROKER_URL:
        try:
            async with redis.asyncio.from_url(settings.BROKER_URL) as client, client.pubsub() as channel:
                await channel.subscribe(CHANNEL)
                while True:
                    if message := await channel.get_message(ignore_subscribe_messages=True, timeout=2):
                        on_change(set(map(UUID, message["data"].decode().split())))
        except (OSError, redis.RedisError):
            await asyncio.sleep(PAUSE_AFTER_FAILURE_SECONDS)
