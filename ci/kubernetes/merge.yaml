# Merges what shards.yaml left, and judges it. This Job's outcome is the suite's.
apiVersion: batch/v1
kind: Job
metadata:
  name: nano-merge
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        fsGroup: 1000
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: nano
          image: registry.example/nano-tasks:1
          workingDir: /results
          command: [sh, -c]
          args:
            - exec /usr/local/bin/nano report shard-* --min-pass-rate 0.8 --out merged
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: results, mountPath: /results}
      volumes:
        - name: results
          persistentVolumeClaim:
            claimName: nano-results
