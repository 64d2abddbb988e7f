# Two gates on one PostgreSQL database. docs/deploying.md says how to make its state.
#
# It expects these, in the same namespace:
#   Secret laas-gate-database   address: the serving role's postgres:// address, with its password
#   Secret laas-gate-keys       the gate's key file, under the name that it has in LAAS_KEY_DIR
#   Secret laas-gate-tls        tls.crt and tls.key, for the service's name
#   ConfigMap laas-trust        trust.pub, and the database's authority if the address names one
#   Claim laas-registry         the registry, in the folder `registry`; every gate reads it
#   Claim laas-anchors          the anchors' archive; every gate writes to it
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: laas-gate
spec:
  serviceName: laas-gate
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app: laas-gate }
  template:
    metadata:
      labels: { app: laas-gate }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Requests under way get 30 seconds, and then the trace is anchored.
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app: laas-gate }
      containers:
        - name: gate
          # Name the image that you built from the Dockerfile.
          image: laas:0.1.0
          args:
            - gate
            - serve
            - --json
            - --listen=0.0.0.0:8750
            - --tls-cert=/etc/laas/tls/tls.crt
            - --tls-key=/etc/laas/tls/tls.key
            - --trust=/etc/laas/trust/trust.pub
            - --registry=/srv/laas/registry
            - --witnesses=/var/lib/laas/witnesses
            - --anchors-to=/var/lib/laas/anchors
          env:
            - name: LAAS_KEY_DIR
              value: /etc/laas/keys
            - name: LAAS_GATE_STATE
              valueFrom:
                secretKeyRef: { name: laas-gate-database, key: address }
          ports:
            - { name: https, containerPort: 8750 }
          startupProbe:
            httpGet: { path: /live, port: https, scheme: HTTPS }
            periodSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: { path: /live, port: https, scheme: HTTPS }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /health, port: https, scheme: HTTPS }
            periodSeconds: 2
            timeoutSeconds: 2
          resources:
            requests: { cpu: 500m, memory: 256Mi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: keys, mountPath: /etc/laas/keys, readOnly: true }
            - { name: tls, mountPath: /etc/laas/tls, readOnly: true }
            - { name: trust, mountPath: /etc/laas/trust, readOnly: true }
            - { name: registry, mountPath: /srv/laas, readOnly: true }
            - { name: anchors, mountPath: /var/lib/laas/anchors }
            - { name: witnesses, mountPath: /var/lib/laas/witnesses }
      volumes:
        - name: keys
          secret: { secretName: laas-gate-keys }
        - name: tls
          secret: { secretName: laas-gate-tls }
        - name: trust
          configMap: { name: laas-trust }
        - name: registry
          persistentVolumeClaim: { claimName: laas-registry, readOnly: true }
        - name: anchors
          persistentVolumeClaim: { claimName: laas-anchors }
  # Each gate's witness must outlast its pod.
  volumeClaimTemplates:
    - metadata:
        name: witnesses
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 1Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: laas-gate
spec:
  selector: { app: laas-gate }
  ports:
    - { name: https, port: 8750, targetPort: https }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: laas-gate
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: laas-gate }
