groups:
  # These need kube-state-metrics, and nothing of keystrap's own.
  - name: keystrap-renewal
    rules:
      - alert: KeystrapRenewalFailed
        # The last run that was scheduled has not succeeded, or none ever has.
        expr: |
          kube_cronjob_status_last_schedule_time{cronjob=~".*keystrap.*-renew"}
            unless on (namespace, cronjob)
          (kube_cronjob_status_last_successful_time >= on (namespace, cronjob) kube_cronjob_status_last_schedule_time)
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: "The last run of {{ $labels.namespace }}/{{ $labels.cronjob }} did not succeed; its pod's termination message says why."
      - alert: KeystrapRenewalNotRunning
        expr: time() - kube_cronjob_status_last_schedule_time{cronjob=~".*keystrap.*-renew"} > 3 * 86400
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.cronjob }} has not been scheduled for three days."
  # These need keystrap's own metrics, by `--pushgateway` or from `keystrap status -o prometheus`.
  # charts/keystrap narrows each selector to its own release.
  - name: keystrap-expiry
    rules:
      - alert: KeystrapCertificateOverdue
        expr: time() - keystrap_certificate_renewal_timestamp_seconds{plan!=""} > 2 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The certificate {{ $labels.name }} of the plan {{ $labels.plan }} was due for renewal two days ago."
      - alert: KeystrapCertificateExpiring
        # Only once it is due, so that a certificate that lives for days is no alarm in itself.
        expr: |
          keystrap_certificate_expiration_timestamp_seconds{plan!=""} - time() < 7 * 86400
            and keystrap_certificate_renewal_timestamp_seconds < time()
        for: 1h
        labels: {severity: critical}
        annotations:
          summary: "The certificate {{ $labels.name }} of the plan {{ $labels.plan }} expires within seven days, or has expired."
      - alert: KeystrapServedCertificateExpiring
        # Only if it ends before every stored one, so that the pod has missed a renewal.
        expr: |
          keystrap_served_certificate_expiration_timestamp_seconds{plan!=""}
            < on (instance, plan, component) group_left
          min by (instance, plan, component) (keystrap_certificate_expiration_timestamp_seconds)
            and keystrap_served_certificate_expiration_timestamp_seconds - time() < 7 * 86400
        for: 2h
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pod }} serves an old certificate on port {{ $labels.port }}, which expires within seven days, or has expired."
  - name: keystrap-health
    rules:
      - alert: KeystrapUnhealthy
        expr: keystrap_healthy{plan!=""} == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The plan {{ $labels.plan }} is not healthy; `keystrap status` says why."
      - alert: KeystrapStaleReader
        # A roll or a Job may take hours. One that holds something expired or dropped makes the plan unhealthy at once.
        expr: keystrap_reader_stale_pods{plan!=""} > 0
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.object }} in namespace {{ $labels.namespace }} still lacks {{ $labels.lacks }}; restart it, or list it under the plan's consumers."
      - alert: KeystrapRotationStuck
        # A phase that waits for its overlap, or is held by --until, is not overdue.
        expr: keystrap_rotation_overdue_seconds{plan!=""} > 6 * 3600
        labels: {severity: warning}
        annotations:
          summary: "The CA rotation of the plan {{ $labels.plan }} is stuck in its {{ $labels.phase }} phase, so the old CA is still trusted."
      - alert: KeystrapReplacementOverdue
        # A CA gets its new key only after the overlap of its first phase, which is a day by default.
        expr: time() - keystrap_replacement_timestamp_seconds{plan!=""} > 3 * 86400
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.key }} of {{ $labels.object }} in namespace {{ $labels.namespace }} is past its maxAge; `keystrap status` says what holds it."
      - alert: KeystrapMetricsStopped
        # A Pushgateway keeps the last values for ever. This allows for a daily schedule.
        expr: time() - keystrap_status_timestamp_seconds{plan!=""} > 26 * 3600
        labels: {severity: warning}
        annotations:
          summary: "The plan {{ $labels.plan }} has sent no metrics for over a day, so its other alerts are blind."
