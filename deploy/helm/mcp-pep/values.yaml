# The image that deploy/Dockerfile makes, in a registry that your cluster can pull from.
image: mcp-pep:0.2.0
imagePullSecrets: []

# Several replicas need `config.store` and `keysSecret`.
replicas: 1

# This is gateway.yaml. It needs public_url, issuers and servers, and takes any other key, such as sign_in.
# The chart sets listen, admin, state_dir, keys_file, watch and limits.drain.
config: {}

# Policies and lock files by name, put beside gateway.yaml. A change is loaded without a restart.
files: {}

# A Secret that holds `keys.json`. Without one, the gateway makes its keys on its volume.
keysSecret: ""

# The pod's service account. Its token is mounted only if `config` names a file in
# /var/run/secrets/kubernetes.io/serviceaccount/, as the recipe for Kubernetes's own tokens does.
serviceAccountName: ""

# For ${NAME} in `config`, and for OTEL_* settings.
env: []
envFrom: []
# For certificates and the like.
extraVolumes: []
extraVolumeMounts: []
# Containers that run in each pod beside the gateway, such as an authorizer on loopback.
sidecars: []

# Each replica's volume, for its audit trail. It stays when the pod or the release is deleted.
storage:
  size: 10Gi
  className: ""

shutdown:
  # The gateway stops accepting at SIGTERM, so it first waits for the pod to leave the Service.
  delaySeconds: 5
  # How long calls under way may then take.
  drainSeconds: 25

# Routes the host of `config.public_url` to the gateway.
ingress:
  enabled: false
  className: ""
  tlsSecret: ""
  annotations: {}

networkPolicy:
  enabled: true
  # One entry for each server with a `url`. Its pods then admit the gateway alone:
  #   finance: { namespace: finance, podLabels: { app: finance } }
  # For a server that is guarded in some other way, as outside the cluster:
  #   search: { external: true }
  servers: {}
  # NetworkPolicy peers that may call the gateway. Empty means anyone.
  clients: []
  # Peers that may read /metrics and /status, which have no authentication. Empty means nobody.
  monitoring: []

resources:
  requests: { cpu: 100m, memory: 64Mi }
  limits: { memory: 1Gi }

podAnnotations: {}
nodeSelector: {}
tolerations: []
