# A node, but for Kubernetes' own programs, which are mounted at /opt/kubernetes.
ARG BASE
FROM $BASE
ARG DEBIAN_FRONTEND=noninteractive
RUN apt-get -q update \
    && apt-get -q install -y --no-install-recommends \
        busybox-static conntrack containerd containernetworking-plugins iproute2 mawk mount \
    && apt-get clean
COPY containerd.toml /etc/containerd/config.toml
COPY run-node import-images /usr/local/bin/
ENV PATH=/opt/kubernetes/bin:$PATH KUBECONFIG=/etc/cluster/admin.conf
