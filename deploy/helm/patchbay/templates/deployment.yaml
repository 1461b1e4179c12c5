{{- $image := required "set image to one built from deploy/Dockerfile" .Values.image }}
{{- $secret := required "set secret to the name of a Secret; see values.yaml" .Values.secret }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "patchbay.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "patchbay.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "patchbay.selector" . | nindent 8 }}
    spec:
      {{- with .Values.podSpec }}
      {{- toYaml . | nindent 6 }}
      {{- end }}
      serviceAccountName: {{ .Release.Name }}
      automountServiceAccountToken: {{ or .Values.workspaces.enabled (eq .Values.vault "kubernetes") }}
      # A Service named patchbay would otherwise set PATCHBAY_ variables.
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: patchbay
          image: {{ $image | quote }}
          args:
            - serve
            - --listen=:7420
            - --replica-url=http://$(POD_IP):7420
            - --config=/var/lib/patchbay/config/config.json
            - --log-format=json
            {{- /* A pod's home goes with it. */}}
            - --no-local-workspaces
            - --public-url={{ required "set publicURL to where people reach Patchbay" .Values.publicURL }}
            - --vault={{ .Values.vault }}
            - --rate-limit={{ int .Values.rateLimit }}
            {{- with .Values.oidc }}
            {{- if .issuer }}
            - --oidc-issuer={{ .issuer }}
            - --oidc-client-id={{ .clientID }}
            - --oidc-groups-claim={{ .groupsClaim }}
            {{- range $flag, $values := dict "scope" .scopes "audience" .audiences "admin-group" .adminGroups "auditor-group" .auditorGroups "member-group" .memberGroups "org" .organizations }}
            {{- range $values }}
            - {{ printf "--oidc-%s=%v" $flag . | quote }}
            {{- end }}
            {{- end }}
            {{- end }}
            {{- end }}
            {{- if .Values.workspaces.enabled }}
            - --workspace-image={{ $image }}
            - --workspace-namespace={{ .Values.workspaces.namespace }}
            - --workspace-url={{ .Values.workspaces.gatewayURL | default (printf "http://%s.%s.svc" .Release.Name .Release.Namespace) }}
            {{- end }}
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            - {name: PATCHBAY_HOME, value: /var/lib/patchbay}
            - {name: HOME, value: /tmp}
            {{- /* Named one by one, so that a pod without them does not start on SQLite. */}}
            {{- range list "PATCHBAY_DATABASE" "PATCHBAY_MASTER_KEY" "PATCHBAY_ADMIN_TOKEN" }}
            - name: {{ . }}
              valueFrom:
                secretKeyRef: {name: {{ $secret }}, key: {{ . }}}
            {{- end }}
            {{- range $name, $value := .Values.env }}
            - {name: {{ $name }}, value: {{ quote $value }}}
            {{- end }}
          envFrom:
            - secretRef: {name: {{ $secret }}}
          ports:
            - {name: http, containerPort: 7420}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          lifecycle:
            # Balancers learn of a pod's end a little after the pod does.
            preStop:
              sleep: {seconds: 5}
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: home, mountPath: /var/lib/patchbay}
            # Inside the home, where changes need no approval.
            - {name: config, mountPath: /var/lib/patchbay/config, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: home, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - name: config
          configMap: {name: {{ .Release.Name }}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "patchbay.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "patchbay.selector" . | nindent 6 }}
