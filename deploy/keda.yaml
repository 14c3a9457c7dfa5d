# Scales the Deployment in kubernetes.yaml by queue depth.
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: warren
spec:
  secretTargetRef:
    # KEDA takes one URL, with a host name that resolves from its own namespace.
    - { parameter: host, name: warren, key: AMQP_URL }
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: warren
spec:
  scaleTargetRef: { name: warren }
  # Schedules, delayed messages and the gateway need a running host.
  minReplicaCount: 1
  maxReplicaCount: 10
  # One for each queue that should add hosts.
  triggers:
    - type: rabbitmq
      authenticationRef: { name: warren }
      metadata:
        protocol: amqp
        queueName: hello
        mode: QueueLength
        # Waiting messages for each host. Those that hosts hold already do not count.
        value: "100"
