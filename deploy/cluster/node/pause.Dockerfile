# The container that holds a pod's namespaces.
ARG BASE
FROM $BASE AS node

FROM scratch
COPY --from=node /bin/busybox /sleep
USER 65535
ENTRYPOINT ["/sleep", "inf"]
