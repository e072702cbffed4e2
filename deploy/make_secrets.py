"""Compose's first step. It makes the passwords once, and gives each service a volume with only its own."""

import shutil
from pathlib import Path

from podbay.services.private_files import lasting_secret, write_private
from podbay.up.broker import redis_settings

VOLUMES = Path("/secrets")
DATA = Path("/var/lib/podbay")


def main() -> None:
    postgres = lasting_secret(VOLUMES / "postgres/password")
    control = lasting_secret(VOLUMES / "redis/password")
    hosts = lasting_secret(VOLUMES / "redis/hosts-password")
    lasting_secret(DATA / "control/secret-key")
    write_private(VOLUMES / "redis/redis.conf", "\n".join(redis_settings(control, hosts)) + "\n")
    for name, url in {
        "PODBAY_DATABASE_URL": f"postgresql://podbay:{postgres}@postgres/podbay",
        "PODBAY_REDIS_URL": f"redis://:{control}@redis:6379",
        "PODBAY_HOST_REDIS_URL": f"redis://host:{hosts}@redis:6379",
    }.items():
        write_private(VOLUMES / "control" / name, url)

    for volume in [*VOLUMES.iterdir(), DATA / "control"]:
        for path in [volume, *volume.iterdir()]:
            shutil.chown(path, "podbay", "podbay")
    # These images choose their own uids. No other container mounts their volumes.
    for file in [*VOLUMES.glob("postgres/*"), *VOLUMES.glob("redis/*")]:
        file.chmod(0o644)


if __name__ == "__main__":
    main()
