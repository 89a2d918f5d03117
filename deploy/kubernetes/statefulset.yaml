# Eight shards on one broker, each with its own store. It needs Kubernetes 1.31 or later, for ordinals from 1.
# Build deploy/Dockerfile, name that image below, and give it a config like deploy/config.toml:
#   kubectl create configmap metercast --from-file=config.toml
apiVersion: v1
kind: Service
metadata:
  name: metercast
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: metercast
  ports:
    - name: http
      port: 9814
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: metercast
spec:
  serviceName: metercast
  replicas: 8  # change it together with METERCAST_SHARD; docs/scaling.md says how history follows
  ordinals:
    start: 1
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: metercast
  template:
    metadata:
      labels:
        app.kubernetes.io/name: metercast
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: metercast
          image: metercast:0.2.0
          env:
            - name: POD_INDEX
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['apps.kubernetes.io/pod-index']
            - name: METERCAST_SHARD
              value: $(POD_INDEX)/8
          ports:
            - name: http
              containerPort: 9814
          # There is no liveness probe: metercast ends itself when it is stuck, and a restart can't mend a broker.
          readinessProbe:
            httpGet:
              path: /healthz
              port: http
              httpHeaders:  # the pod's own address would be refused if the config sets [http] hosts
                - name: Host
                  value: localhost
            periodSeconds: 30
          resources:  # for 10,000 meters a shard, with its retraining
            requests:
              cpu: 500m
              memory: 2Gi
            limits:
              memory: 4Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: config
              mountPath: /etc/metercast
              readOnly: true
            - name: state
              mountPath: /var/lib/metercast
            - name: tmp
              mountPath: /tmp
      volumes:
        - name: config
          configMap:
            name: metercast
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 20Gi
