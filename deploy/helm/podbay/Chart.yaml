apiVersion: v2
name: podbay
description: A self-hosted notebook service for (simulated) Graphcore IPUs
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0" # for ValidatingAdmissionPolicy
