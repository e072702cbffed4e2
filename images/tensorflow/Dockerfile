# Build in images/, after the base: docker build -f tensorflow/Dockerfile -t podbay/tensorflow .
ARG BASE=podbay/base
FROM $BASE
ARG CA_BUNDLE=/etc/ssl/certs/ca-certificates.crt PODBAY_CONDA_CHANNEL
ENV PATH=/opt/python/bin:$PATH

COPY install.py tensorflow/conda.lock ca-bundle.cr[t] /opt/podbay-build/
RUN cd /opt/podbay-build \
    && SSL_CERT_FILE=$CA_BUNDLE installer/bin/python install.py conda.lock /opt/python /tmp/downloads \
    && rm -r /tmp/downloads

ARG PIP_INDEX_URL PIP_TRUSTED_HOST
COPY add_wheels.py tensorflow/wheels.lock /opt/podbay-build/
RUN PIP_CERT=$CA_BUNDLE python /opt/podbay-build/add_wheels.py /opt/podbay-build/wheels.lock

# The simulator comes last, so that a change to it leaves the large layers above alone.
COPY ipusim /opt/podbay-build/ipusim
RUN python -m pip install -q --no-deps --no-index --no-build-isolation --no-cache-dir --root-user-action=ignore \
        /opt/podbay-build/ipusim \
    && python -m ipusim.sdk install /opt/gc/poplar --framework tensorflow
