# One image for every service of Podbay's. Build at the top of the checkout: docker build -f deploy/Dockerfile .
# BASE needs Python 3.11 or later with venv, and useradd.
ARG BASE=python:3.12-slim-bookworm
FROM $BASE
ARG PIP_INDEX_URL

COPY requirements/run.txt /tmp/run.txt
RUN python3 -m venv /opt/venv \
    && /opt/venv/bin/pip install --quiet --no-cache-dir --require-hashes -r /tmp/run.txt \
    && useradd --system --uid 10001 --home-dir /var/lib/podbay podbay \
    && install -d -m 700 -o podbay -g podbay /var/lib/podbay

COPY . /tmp/source
RUN /opt/venv/bin/pip install --quiet --no-cache-dir --no-deps --no-build-isolation /tmp/source \
    && install -m 755 /tmp/source/deploy/podbay /tmp/source/deploy/healthy /usr/local/bin \
    && install -D -m 644 /tmp/source/deploy/make_secrets.py /opt/deploy/make_secrets.py \
    && rm -r /tmp/source /tmp/run.txt

ENV PODBAY_DATA_DIR=/var/lib/podbay PODBAY_HEARTBEAT_FILE=/tmp/heartbeat PYTHONUNBUFFERED=1
USER podbay
ENTRYPOINT ["podbay"]
