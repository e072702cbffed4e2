# What every image starts from. Its Python and its SDK are built beside this, and mounted.
# The agent passes a BASE that it bootstrapped from Debian's packages, so it needs no registry.
# Steps are few, and the large one is last: on some engines each takes longer, the more files there are.
ARG BASE=debian:bookworm-slim
FROM $BASE
ENV LANG=C.UTF-8
LABEL podbay.apt=1 podbay.python=mounted
COPY base/install_packages.sh base/open_root.sh ca-bundle.cr[t] /opt/podbay-build/
RUN cd /opt/podbay-build && sh install_packages.sh && sh open_root.sh
