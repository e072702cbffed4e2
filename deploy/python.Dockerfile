# The base image with an image's Python and SDK inside, as a pod cannot mount them from its host.
# deploy/images.py builds this, in that Python's folder.
ARG BASE
FROM $BASE
ENV PATH=/opt/python/bin:$PATH
COPY opt/gc/poplar /opt/gc/poplar
COPY . /opt/python
