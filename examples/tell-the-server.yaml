# A chart's own hook, for a server that `login` doesn't speak to. psql stands for that server's client.
# It goes with this entry of the plan, in which you raise both numbers for each new password:
#   password: {random: {}, previous: old, generation: 1, confirmed: 1}
# keystrap's pre hook publishes the password, this Job tells the server, and keystrap's post hook restarts the readers.
apiVersion: batch/v1
kind: Job
metadata:
  name: tell-the-server
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 2
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: tell
          image: postgres:18
          command: [sh, -ec]
          args:
            # It tries the new password first, so it is safe to run again.
            - |
              test -n "$OLD" || exit 0
              PGPASSWORD=$NEW psql -wc 'SELECT 1' && exit 0
              printf '%s\n' '\getenv new NEW' "ALTER ROLE app PASSWORD :'new'" | PGPASSWORD=$OLD psql -w -v ON_ERROR_STOP=1
              PGPASSWORD=$NEW psql -wc 'SELECT 1'
          env:
            - {name: PGHOST, value: db-0.db}
            - {name: PGPORT, value: "5432"}
            - {name: PGUSER, value: app}
            - {name: PGDATABASE, value: postgres}
            - {name: NEW, valueFrom: {secretKeyRef: {name: db, key: password}}}
            - {name: OLD, valueFrom: {secretKeyRef: {name: db, key: old, optional: true}}}
