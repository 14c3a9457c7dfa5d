# Hosts for one image of functions. They need a Secret named warren, with the keys AMQP_URL,
# WARREN_STORE (postgres://...) and WARREN_TOKEN.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: warren
spec:
  # No replicas here, or each apply would undo the work of the scaler in keda.yaml.
  selector:
    matchLabels: { app: warren }
  template:
    metadata:
      labels: { app: warren }
    spec:
      # Longer than the pause below and WARREN_SHUTDOWN_TIMEOUT together.
      terminationGracePeriodSeconds: 40
      # The Service below would otherwise set variables that start with WARREN_.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: warren
          image: registry.example/my-functions:1
          envFrom:
            - secretRef: { name: warren }
          ports:
            - { name: admin, containerPort: 7070 }
            - { name: http, containerPort: 8080 }
          startupProbe:
            httpGet: { path: /healthz, port: admin }
            periodSeconds: 2
            failureThreshold: 30
          # It passes while the broker is away, since a restart would not bring that back.
          livenessProbe:
            httpGet: { path: /healthz, port: admin }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: admin }
            periodSeconds: 5
            timeoutSeconds: 5
          lifecycle:
            # Until the Service has stopped sending requests to this pod.
            preStop:
              exec: { command: ["sleep", "5"] }
          resources:
            requests: { cpu: 250m, memory: 256Mi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: state, mountPath: /app/.warren }
      volumes:
        # What must outlast a pod is in RabbitMQ and the store.
        - name: state
          emptyDir: {}
---
# The gateway, for functions that have an http route.
apiVersion: v1
kind: Service
metadata:
  name: warren
spec:
  selector: { app: warren }
  ports:
    - { name: http, port: 80, targetPort: http }
