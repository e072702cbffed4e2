# What every image starts from. Build in images/: docker build -f base/Dockerfile -t podbay/base .
# The agent passes a BASE that it bootstrapped from Debian's packages, so it needs no registry.
ARG BASE=debian:bookworm-slim
FROM $BASE
ARG DEBIAN_FRONTEND=noninteractive
ARG CA_BUNDLE=/etc/ssl/certs/ca-certificates.crt
ARG PIP_INDEX_URL
ARG PIP_TRUSTED_HOST

# A bootstrapped BASE has its packages unpacked, but dpkg does not know of them yet.
RUN if [ -d /bootstrap ]; then \
        printf '%s\n' force-unsafe-io 'path-exclude /usr/share/doc/*' 'path-include /usr/share/doc/*/copyright' \
            'path-exclude /usr/share/locale/*' > /etc/dpkg/dpkg.cfg.d/small-image \
        && cd /bootstrap \
        && { dpkg --force-depends --install base-passwd.deb base-files.deb dpkg.deb libc6.deb \
            && dpkg --force-depends --skip-same-version --unpack *.deb \
            && dpkg --force-depends --configure --pending; } > /tmp/log 2>&1 \
        || { tail -20 /tmp/log; exit 1; }; \
        rm -r /bootstrap /tmp/log; \
    fi

# The commands, libraries, fonts and locale that notebooks take for granted. The agent runs iptables from here.
COPY base/installer.txt base/open_root.sh ca-bundle.cr[t] /opt/podbay-build/
RUN apt="apt-get -q -o Acquire::Retries=3 -o Acquire::https::CaInfo=$CA_BUNDLE -o Dpkg::Use-Pty=0" \
    && $apt update --error-on=any \
    && $apt install -y --no-install-recommends \
        ca-certificates fakeroot iptables python3-venv \
        bzip2 curl file g++ gnupg graphviz less lsb-release make nano openssh-client patch pkg-config procps \
        rsync tree unzip wget xz-utils zip \
        libegl1 libgl1 libglib2.0-0 libsm6 libsndfile1 libxext6 libxrender1 \
        fontconfig fonts-dejavu-core fonts-liberation locales netbase tzdata \
    && localedef -i en_US -f UTF-8 en_US.UTF-8 && echo 'en_US.UTF-8 UTF-8' >> /etc/locale.gen \
    && apt-get clean && rm -r /var/lib/apt/lists/* \
    && sh /opt/podbay-build/open_root.sh

# What images/install.py needs.
RUN python3 -m venv /opt/podbay-build/installer \
    && /opt/podbay-build/installer/bin/pip install --cert "$CA_BUNDLE" --no-cache-dir --require-hashes \
        -r /opt/podbay-build/installer.txt
ENV LANG=C.UTF-8
LABEL podbay.apt=1
