# Stands in for the official python image. It trusts what this machine trusts, as a mirror may need.
ARG BASE
FROM $BASE
COPY ca-bundle.crt /usr/local/share/machine-bundle.crt
RUN cat /usr/local/share/machine-bundle.crt >> /etc/ssl/certs/ca-certificates.crt
ENV PIP_CERT=/etc/ssl/certs/ca-certificates.crt SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt
