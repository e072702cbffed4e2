# Stands in for the official postgres, redis and haproxy images, with Debian's packages of all three.
ARG BASE
FROM $BASE
ARG DEBIAN_FRONTEND=noninteractive
RUN groupadd --gid 999 postgres && useradd --system --uid 999 --gid 999 postgres \
    && mkdir /etc/postgresql-common \
    && echo 'create_main_cluster = false' > /etc/postgresql-common/createcluster.conf \
    && apt-get -q update \
    && apt-get -q install -y --no-install-recommends -o Dpkg::Options::=--force-confold \
        haproxy postgresql redis-server \
    && apt-get clean
COPY entrypoint /usr/local/bin/
STOPSIGNAL SIGINT
ENTRYPOINT ["sh", "/usr/local/bin/entrypoint"]
CMD ["postgres"]
