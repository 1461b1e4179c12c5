# Required: an image built from deploy/Dockerfile.
image: ""
imagePullSecrets: []

# Required: where people and clients reach Patchbay.
publicURL: ""

# Required: the name of a Secret whose keys become environment variables. It
# needs PATCHBAY_DATABASE, PATCHBAY_MASTER_KEY and PATCHBAY_ADMIN_TOKEN, and may
# have PATCHBAY_OIDC_CLIENT_SECRET and any variable that `config` uses.
secret: ""

replicas: 2

# The configuration file. A change is taken up without a restart.
config:
  mcpServers: {}

# Where users' credentials are kept: database or kubernetes.
vault: database

# Requests a minute for each user on each replica, or 0 for no limit.
rateLimit: 0

oidc:
  issuer: ""
  clientID: ""
  scopes: []
  audiences: []
  groupsClaim: groups
  adminGroups: []
  auditorGroups: []
  memberGroups: []
  # Each is GROUP=ORG, which puts the group's members in that organization.
  organizations: []

workspaces:
  enabled: false
  # An existing namespace for the workspaces' pods. One of their own keeps a
  # template from mounting Patchbay's Secrets. The default is the release's.
  namespace: ""
  # Where those pods reach Patchbay. The default is its Service.
  gatewayURL: ""

ingress:
  enabled: false
  className: ""
  annotations: {}
  tlsSecret: ""

resources:
  requests: {cpu: 250m, memory: 512Mi}
  limits: {memory: 2Gi}

# More environment variables, such as OTEL_EXPORTER_OTLP_ENDPOINT.
env: {}

# More members of the pod's spec, such as nodeSelector or tolerations.
podSpec: {}
