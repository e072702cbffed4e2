#!/bin/sh
# Install the commands, libraries, fonts and locale that notebooks take for granted.
# The agent also runs iptables and Python from here.
set -eu
export DEBIAN_FRONTEND=noninteractive

# A bootstrapped image has its packages unpacked, but dpkg does not know of them yet.
if [ -d /bootstrap ]; then
    printf '%s\n' force-unsafe-io 'path-exclude /usr/share/doc/*' 'path-include /usr/share/doc/*/copyright' \
        'path-exclude /usr/share/locale/*' > /etc/dpkg/dpkg.cfg.d/small-image
    (
        cd /bootstrap \
            && dpkg --force-depends --install base-passwd.deb base-files.deb dpkg.deb libc6.deb \
            && dpkg --force-depends --skip-same-version --unpack ./*.deb \
            && dpkg --force-depends --configure --pending
    ) > /tmp/log 2>&1 || { tail -20 /tmp/log; exit 1; }
    rm -r /bootstrap /tmp/log
fi

apt="apt-get -q -o Acquire::Retries=3 -o Dpkg::Use-Pty=0"
[ ! -e ca-bundle.crt ] || apt="$apt -o Acquire::https::CaInfo=$PWD/ca-bundle.crt"
$apt update --error-on=any
$apt install -y --no-install-recommends \
    ca-certificates fakeroot iptables python3-venv \
    bzip2 curl file g++ gnupg graphviz less lsb-release make nano openssh-client patch pkg-config procps \
    rsync tree unzip wget xz-utils zip \
    libegl1 libgl1 libglib2.0-0 libsm6 libsndfile1 libxext6 libxrender1 \
    fontconfig fonts-dejavu-core fonts-liberation locales netbase tzdata
localedef -i en_US -f UTF-8 en_US.UTF-8
echo 'en_US.UTF-8 UTF-8' >> /etc/locale.gen
apt-get clean
rm -r /var/lib/apt/lists/*
