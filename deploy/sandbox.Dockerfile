# One of Podbay's images with the toolkit inside, as a pod cannot mount it from its host.
# deploy/images.py builds this, in the toolkit's folder.
ARG BASE
FROM $BASE
COPY . /opt/podbay/toolkit
