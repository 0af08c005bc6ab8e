# Four pods of one GPU each; see docs/machines.md. If RINGFOLD_ADDR is a service's IP address, also set RINGFOLD_BIND=0.0.0.0.
apiVersion: v1
kind: Service
metadata: {name: boost}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {job-name: boost}
---
apiVersion: batch/v1
kind: Job
metadata: {name: boost}
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  backoffLimit: 0
  template:
    spec:
      subdomain: boost
      restartPolicy: Never
      containers:
        - name: boost
          image: YOUR-IMAGE
          resources: {limits: {nvidia.com/gpu: 1}}
          env:
            - {name: RINGFOLD_WORLD_SIZE, value: "4"}
            - {name: RINGFOLD_ADDR, value: "boost-0.boost:29400"}
            - {name: RINGFOLD_TOKEN, valueFrom: {secretKeyRef: {name: boost, key: token}}}
            # NVIDIA's runtime adds the Vulkan driver only with "graphics".
            - {name: NVIDIA_DRIVER_CAPABILITIES, value: "graphics,utility"}
