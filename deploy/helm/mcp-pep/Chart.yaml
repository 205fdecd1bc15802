apiVersion: v2
name: mcp-pep
description: A policy-enforcing reverse proxy for the Model Context Protocol
version: 0.2.0
appVersion: 0.2.0
# For the preStop sleep.
kubeVersion: ">=1.30.0-0"
