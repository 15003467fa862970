# A suite in four pods. It needs:
#   an image with nano, your tasks' toolchains, and the project in /project
#   nodes with Linux 5.19 or later. 5.15, as on Ubuntu 22.04's first kernel, gives a pod no sandbox
#   a Secret `model-keys` that holds ANTHROPIC_API_KEY
#   a ReadWriteMany claim `nano-results`, empty for each new run
# When this Job has ended, apply merge.yaml.
apiVersion: batch/v1
kind: Job
metadata:
  name: nano-shards
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  # A retry resumes: it runs only the trials that are missing or ERRORs, never a FAIL again.
  backoffLimitPerIndex: 2
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions:
          - type: DisruptionTarget
            status: "True"
      - action: FailIndex
        onExitCodes:
          operator: In
          values: [1]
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
          workingDir: /project
          command: [/usr/local/bin/nano, run, tasks]
          args:
            - --repeat=3
            # The budget is each shard's own. The pass rate is judged once, over all shards.
            - --budget=5
            - --min-pass-rate=0
            - --shard=auto
            - --resume
            - --out=/results/shard-$(SHARD)
          env:
            - name: SHARD
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
            # The same as `completions`.
            - name: NANO_SHARD_TOTAL
              value: "4"
          envFrom:
            - secretRef:
                name: model-keys
          resources:
            requests: {cpu: "2", memory: 4Gi}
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
