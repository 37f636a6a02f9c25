# promtool test rules alerts.test.yaml
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'kube_cronjob_status_last_schedule_time{namespace="good", cronjob="keystrap-renew"}', values: 60+0x200}
      - {series: 'kube_cronjob_status_last_successful_time{namespace="good", cronjob="keystrap-renew"}', values: 65+0x200}
      - {series: 'kube_cronjob_status_last_schedule_time{namespace="failed", cronjob="keystrap-renew"}', values: 60+0x200}
      - {series: 'kube_cronjob_status_last_successful_time{namespace="failed", cronjob="keystrap-renew"}', values: 5+0x200}
      - {series: 'kube_cronjob_status_last_schedule_time{namespace="never", cronjob="etcd-keystrap-renew"}', values: 60+0x200}
      - {series: 'kube_cronjob_status_last_schedule_time{namespace="idle", cronjob="keystrap-renew"}', values: -300000+0x200}
      - {series: 'kube_cronjob_status_last_successful_time{namespace="idle", cronjob="keystrap-renew"}', values: -299990+0x200}
      - {series: 'keystrap_certificate_expiration_timestamp_seconds{plan="a", namespace="late"}', values: 90000+0x200}
      - {series: 'keystrap_certificate_renewal_timestamp_seconds{plan="a", namespace="late"}', values: -200000+0x200}
      - {series: 'keystrap_certificate_expiration_timestamp_seconds{plan="a", namespace="short"}', values: 90000+0x200}
      - {series: 'keystrap_certificate_renewal_timestamp_seconds{plan="a", namespace="short"}', values: 60000+0x200}
      - {series: 'keystrap_served_certificate_expiration_timestamp_seconds{plan="a", namespace="current"}', values: 90000+0x200}
      - {series: 'keystrap_served_certificate_expiration_timestamp_seconds{plan="a", namespace="missed"}', values: 50000+0x200}
      - {series: 'keystrap_healthy{plan="a", namespace="good"}', values: 1+0x200}
      - {series: 'keystrap_healthy{plan="a", namespace="sick"}', values: 0+0x200}
      - {series: 'keystrap_rotation_overdue_seconds{plan="a", namespace="good"}', values: 3000+0x200}
      - {series: 'keystrap_rotation_overdue_seconds{plan="a", namespace="stuck"}', values: 30000+0x200}
      - {series: 'keystrap_replacement_timestamp_seconds{plan="a", namespace="good"}', values: -90000+0x200}
      - {series: 'keystrap_replacement_timestamp_seconds{plan="a", namespace="aged"}', values: -300000+0x200}
      - {series: 'keystrap_reader_stale_pods{plan="a", namespace="behind"}', values: 1+0x500}
      - {series: 'keystrap_status_timestamp_seconds{plan="a", namespace="good"}', values: -70000+0x200}
      - {series: 'keystrap_status_timestamp_seconds{plan="a", namespace="silent"}', values: -90000+0x200}
    promql_expr_test:
      - expr: count by (alertname, namespace) (ALERTS{alertstate="firing"})
        eval_time: 3h
        exp_samples:
          - {labels: '{alertname="KeystrapRenewalFailed", namespace="failed"}', value: 1}
          - {labels: '{alertname="KeystrapRenewalFailed", namespace="never"}', value: 1}
          - {labels: '{alertname="KeystrapRenewalNotRunning", namespace="idle"}', value: 1}
          - {labels: '{alertname="KeystrapCertificateOverdue", namespace="late"}', value: 1}
          - {labels: '{alertname="KeystrapCertificateExpiring", namespace="late"}', value: 1}
          - {labels: '{alertname="KeystrapServedCertificateExpiring", namespace="missed"}', value: 1}
          - {labels: '{alertname="KeystrapUnhealthy", namespace="sick"}', value: 1}
          - {labels: '{alertname="KeystrapRotationStuck", namespace="stuck"}', value: 1}
          - {labels: '{alertname="KeystrapMetricsStopped", namespace="silent"}', value: 1}
          - {labels: '{alertname="KeystrapReplacementOverdue", namespace="aged"}', value: 1}
      - expr: count by (alertname, namespace) (ALERTS{alertstate="firing", alertname="KeystrapStaleReader"})
        eval_time: 7h
        exp_samples:
          - {labels: '{alertname="KeystrapStaleReader", namespace="behind"}', value: 1}
