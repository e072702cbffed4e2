"""The Celery channel on which the control plane wakes a host.

Its Redis keys have a prefix of their own, so that the hosts' Redis user can be shut out of all others.
"""

from typing import Any

from celery import Celery

KEY_PREFIX = "hosts:"
WAKE_TASK = "host.wake"

# A broker that is down must cost a sender little time, and a consumer must wait for it for ever.
BROKER_SETTINGS: dict[str, Any] = {
    "broker_connection_max_retries": None,
    "broker_connection_retry_on_startup": True,
    "broker_connection_timeout": 1,
    "task_ignore_result": True,
    "task_publish_retry": False,
    "worker_enable_remote_control": False,
    "worker_hijack_root_logger": False,
    "worker_prefetch_multiplier": 1,
    "worker_cancel_long_running_tasks_on_connection_loss": False,
}
TRANSPORT_OPTIONS: dict[str, Any] = {"socket_timeout": 5, "socket_connect_timeout": 1, "max_retries": 0}


def queue_name(host: str) -> str:
    return f"host.{host}"


def wake_app(broker_url: str) -> Celery:
    app = Celery("podbay-hosts", broker=broker_url, set_as_current=False, fixups=[])
    app.conf.update(
        BROKER_SETTINGS, broker_transport_options={**TRANSPORT_OPTIONS, "global_keyprefix": KEY_PREFIX}
    )
    return app
