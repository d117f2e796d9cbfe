# For `promtool test rules`. In each test one dependency should fire, and its neighbours should not.
rule_files: [../../packaging/prometheus/respite.rules.yml]
evaluation_interval: 1m
group_eval_order: [respite.records, respite.alerts]

tests:
  - name: retries that rise while calls succeed
    interval: 1m
    input_series:
      - {series: 'respite_attempts_total{dependency="rising",attempt="1"}', values: 0+1000x150}
      - {series: 'respite_attempts_total{dependency="rising",attempt="2"}', values: 0+5x120 680+80x29}
      - {series: 'respite_hedges_total{dependency="rising"}', values: 0x150}
      - {series: 'respite_calls_total{dependency="rising",outcome="succeeded"}', values: 0+1000x150}

      - {series: 'respite_attempts_total{dependency="steady",attempt="1"}', values: 0+1000x150}
      - {series: 'respite_attempts_total{dependency="steady",attempt="2"}', values: 0+50x150}
      - {series: 'respite_hedges_total{dependency="steady"}', values: 0x150}
      - {series: 'respite_calls_total{dependency="steady",outcome="succeeded"}', values: 0+1000x150}

      - {series: 'respite_attempts_total{dependency="hedging",attempt="1"}', values: 0+1000x150}
      - {series: 'respite_attempts_total{dependency="hedging",attempt="2"}', values: 0x120 80+80x29}
      - {series: 'respite_hedges_total{dependency="hedging"}', values: 0x120 80+80x29}
      - {series: 'respite_calls_total{dependency="hedging",outcome="succeeded"}', values: 0+1000x150}

      - {series: 'respite_attempts_total{dependency="down",attempt="1"}', values: 0+1000x150}
      - {series: 'respite_attempts_total{dependency="down",attempt="2"}', values: 0x120 80+80x29}
      - {series: 'respite_hedges_total{dependency="down"}', values: 0x150}
      - {series: 'respite_calls_total{dependency="down",outcome="succeeded"}', values: 0+1000x120 120000x29}
      - {series: 'respite_calls_total{dependency="down",outcome="failed"}', values: 0x120 1000+1000x29}
    alert_rule_test:
      - {alertname: RespiteRetriesRising, eval_time: 120m, exp_alerts: []}
      - {alertname: RespiteRetriesRising, eval_time: 128m, exp_alerts: []}
      - alertname: RespiteRetriesRising
        eval_time: 140m
        exp_alerts:
          - exp_labels: {dependency: rising, severity: warning}
            exp_annotations:
              summary: Retries are hiding failures of rising
              description: >-
                Calls still succeed, but 8% of them take a retry.
                The result label of respite_attempts_total shows what fails.

  - name: a budget that stays spent
    interval: 1m
    input_series:
      - {series: 'respite_calls_total{dependency="spent",reason="budget"}', values: 0x4 9+9x10 99x10}
      - {series: 'respite_calls_total{dependency="blip",reason="budget"}', values: 0x9 500x16}
      - {series: 'respite_calls_total{dependency="failing",reason="attempts"}', values: 0+9x26}
    alert_rule_test:
      - {alertname: RespiteBudgetSpent, eval_time: 4m, exp_alerts: []}
      - alertname: RespiteBudgetSpent
        eval_time: 15m
        exp_alerts:
          - exp_labels: {dependency: spent, severity: warning}
            exp_annotations:
              summary: The retry budget for spent is spent
              description: >-
                Calls fail without their retries. Look to the dependency: a larger budget would only
                add to its load.
      - {alertname: RespiteBudgetSpent, eval_time: 20m, exp_alerts: []}

  - name: a breaker that refuses calls
    interval: 1m
    input_series:
      - {series: 'respite_breaker_state{dependency="open",instance="a",state="closed"}', values: 1x4 0x9 1x5}
      - {series: 'respite_breaker_state{dependency="open",instance="b",state="closed"}', values: 1x20}
      - {series: 'respite_calls_total{dependency="open",reason="breaker"}', values: 0x4 9+9x9 90x5}
      - {series: 'respite_breaker_state{dependency="blip",state="closed"}', values: 1x9 0 1x9}
      - {series: 'respite_calls_total{dependency="blip",reason="breaker"}', values: 0x9 50x10}
      - {series: 'respite_breaker_state{dependency="unused",state="closed"}', values: 0x20}
      - {series: 'respite_calls_total{dependency="unused",reason="breaker"}', values: 7x20}
    alert_rule_test:
      - {alertname: RespiteBreakerOpen, eval_time: 4m, exp_alerts: []}
      - alertname: RespiteBreakerOpen
        eval_time: 10m
        exp_alerts:
          - exp_labels: {dependency: open, severity: critical}
            exp_annotations:
              summary: The breaker for open is open
              description: Calls are being refused unsent, on 1 instance(s).
      - {alertname: RespiteBreakerOpen, eval_time: 16m, exp_alerts: []}

  - name: an unknown outcome that nobody settles
    interval: 1m
    input_series:
      - {series: 'respite_unknown_oldest_seconds{dependency="stuck",instance="a"}', values: 0+60x20 0x5}
      - {series: 'respite_unknown_oldest_seconds{dependency="stuck",instance="b"}', values: 0+60x20 0x5}
      - {series: 'respite_unknown_oldest_seconds{dependency="reconciling"}', values: 70x26}
    alert_rule_test:
      - {alertname: RespiteUnknownOutcomesWaiting, eval_time: 15m, exp_alerts: []}
      - alertname: RespiteUnknownOutcomesWaiting
        eval_time: 20m
        exp_alerts:
          - exp_labels: {dependency: stuck, severity: critical}
            exp_annotations:
              summary: Nobody knows whether stuck applied a request
              description: >-
                A key has been unknown for 20m 0s. See
                `respite ledger list --state unknown`, then reconcile or resolve it.
      - {alertname: RespiteUnknownOutcomesWaiting, eval_time: 22m, exp_alerts: []}

  - name: shedding that lasts
    interval: 1m
    input_series:
      - {series: 'respite_calls_total{dependency="full",reason="overload"}', values: 0x4 250+250x10 2750x10}
      - {series: 'respite_calls_total{dependency="full",reason="ok"}', values: 0+750x26}
      - {series: 'respite_calls_total{dependency="burst",reason="overload"}', values: 0x12 900x13}
      - {series: 'respite_calls_total{dependency="burst",reason="ok"}', values: 0+750x26}
      - {series: 'respite_calls_total{dependency="trickle",reason="overload"}', values: 0+1x26}
      - {series: 'respite_calls_total{dependency="trickle",reason="ok"}', values: 0+750x26}
    alert_rule_test:
      - {alertname: RespiteShedding, eval_time: 8m, exp_alerts: []}
      - alertname: RespiteShedding
        eval_time: 14m
        exp_alerts:
          - exp_labels: {dependency: full, severity: warning}
            exp_annotations:
              summary: Calls to full are being shed
              description: >-
                A limit refuses 25% of them. The cause label of respite_refusals_total shows which.
      - {alertname: RespiteShedding, eval_time: 20m, exp_alerts: []}

  - name: a ledger that stays out of reach
    interval: 30s
    input_series:
      - {series: 'respite_ledger_up{instance="cut-off"}', values: 1x5 0x9 1x9}
      - {series: 'respite_ledger_up{instance="blip"}', values: 1x9 0 1x14}
    alert_rule_test:
      - {alertname: RespiteLedgerDown, eval_time: 3m, exp_alerts: []}
      - alertname: RespiteLedgerDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {instance: cut-off, severity: critical}
            exp_annotations:
              summary: cut-off cannot use its ledger
              description: Keyed writes are being refused unsent. /status has the error.
      - {alertname: RespiteLedgerDown, eval_time: 9m, exp_alerts: []}

  - name: success by attempt number
    interval: 1m
    input_series:
      - {series: 'respite_attempts_total{dependency="a",attempt="2",result="success"}', values: 0+180x10}
      - {series: 'respite_attempts_total{dependency="a",attempt="2",result="status"}', values: 0+60x10}
      - {series: 'respite_attempts_total{dependency="a",attempt="2",result="cancelled"}', values: 0+60x10}
      - {series: 'respite_attempts_total{dependency="a",attempt="3",result="success"}', values: 0x10}
      - {series: 'respite_attempts_total{dependency="a",attempt="3",result="headers"}', values: 0+60x10}
      - {series: 'respite_attempts_total{dependency="a",attempt="4",result="success"}', values: 0x10}
    promql_expr_test:
      - expr: dependency_attempt:respite_attempts_succeeded:ratio_rate5m + 0
        eval_time: 10m
        exp_samples:
          - {labels: '{dependency="a",attempt="2"}', value: 0.75}
          - {labels: '{dependency="a",attempt="3"}', value: 0}
