# Recording and alerting rules for Respite. Name this file under `rule_files` in prometheus.yml.
groups:
  - name: respite.records
    rules:
      # Retries for each first attempt. Hedges are planned, so they are left out.
      - record: dependency:respite_retries_per_call:ratio_rate5m
        expr: |
          (
            sum by (dependency) (rate(respite_attempts_total{attempt!="1"}[5m]))
            - sum by (dependency) (rate(respite_hedges_total[5m]))
          )
          / (sum by (dependency) (rate(respite_attempts_total{attempt="1"}[5m])) > 0)

      - record: dependency:respite_calls_succeeded:ratio_rate5m
        expr: |
          sum by (dependency) (rate(respite_calls_total{outcome="succeeded"}[5m]))
          / (sum by (dependency) (rate(respite_calls_total[5m])) > 0)

      # How often the nth attempt succeeds. One that hardly ever does is only load: lower
      # retry.attempts.
      - record: dependency_attempt:respite_attempts_succeeded:ratio_rate5m
        expr: |
          sum by (dependency, attempt) (rate(respite_attempts_total{result="success"}[5m]))
          / (sum by (dependency, attempt) (rate(respite_attempts_total{result!="cancelled"}[5m])) > 0)

  - name: respite.alerts
    rules:
      # The default budget ends at 10%, so 3% leaves time to act. A dependency that has needed as
      # many for the past day is not getting worse.
      - alert: RespiteRetriesRising
        expr: |
          dependency:respite_retries_per_call:ratio_rate5m > 0.03
          and dependency:respite_calls_succeeded:ratio_rate5m > 0.9
          unless dependency:respite_retries_per_call:ratio_rate5m
            < 2 * avg_over_time(dependency:respite_retries_per_call:ratio_rate5m[1d] offset 1h)
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Retries are hiding failures of {{ $labels.dependency }}"
          description: >-
            Calls still succeed, but {{ $value | humanizePercentage }} of them take a retry.
            The result label of respite_attempts_total shows what fails.

      - alert: RespiteBudgetSpent
        expr: sum by (dependency) (rate(respite_calls_total{reason="budget"}[2m])) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The retry budget for {{ $labels.dependency }} is spent"
          description: >-
            Calls fail without their retries. Look to the dependency: a larger budget would only
            add to its load.

      # A breaker that keeps failing its probes is half open now and then, and never closed.
      - alert: RespiteBreakerOpen
        expr: count by (dependency) (respite_breaker_state{state="closed"} == 0)
          and sum by (dependency) (rate(respite_calls_total{reason="breaker"}[2m])) > 0
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: "The breaker for {{ $labels.dependency }} is open"
          description: "Calls are being refused unsent, on {{ $value }} instance(s)."

      # Instances that share a ledger all report the same records, hence max.
      - alert: RespiteUnknownOutcomesWaiting
        expr: max by (dependency) (respite_unknown_oldest_seconds) > 15 * 60
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "Nobody knows whether {{ $labels.dependency }} applied a request"
          description: >-
            A key has been unknown for {{ $value | humanizeDuration }}. See
            `respite ledger list --state unknown`, then reconcile or resolve it.

      # A burst that is shed for a moment is the limit at work. One that lasts is a lack of capacity.
      - alert: RespiteShedding
        expr: |
          sum by (dependency) (rate(respite_calls_total{reason="overload"}[2m]))
          / sum by (dependency) (rate(respite_calls_total[2m])) > 0.01
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Calls to {{ $labels.dependency }} are being shed"
          description: >-
            A limit refuses {{ $value | humanizePercentage }} of them. The cause label of
            respite_refusals_total shows which.

      - alert: RespiteLedgerDown
        expr: respite_ledger_up == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} cannot use its ledger"
          description: "Keyed writes are being refused unsent. /status has the error."
