apiVersion: v2
name: flotilla
description: A clustered cache that Redis clients take for one Redis
type: application
version: 0.1.0
appVersion: v0.1.0
# For the preStop sleep, as the image has no shell.
kubeVersion: ">=1.30.0-0"
