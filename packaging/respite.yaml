# An example for `respite proxy -c`. The systemd unit reads /etc/respite/respite.yaml.
# `respite check FILE` finds mistakes in it, and `respite help settings` lists the settings.

admin: 127.0.0.1:9901                 # /metrics, /healthz, /status
ledger: /var/lib/respite/keys.db      # or postgresql://..., which every replica can share

dependencies:
  # Programs call http://127.0.0.1:8001 in place of the service.
  pricing:
    listen: 127.0.0.1:8001
    url: [http://127.0.0.1:9001, http://127.0.0.1:9002]
    timeout: {attempt: 500ms}
    hedge: {after: p95}
    routes:
      - {prefix: /reports/, methods: [GET], timeout: {attempt: 20s}, hedge: {after: off}}

  # This service knows nothing of Idempotency-Key, so the proxy honours it on its behalf.
  payments:
    listen: 127.0.0.1:8002
    url: http://127.0.0.1:9003
    timeout: {attempt: 5s}
    routes:
      - prefix: /v1/charges
        idempotency: {keys: enforce}
        reconcile:
          url: http://127.0.0.1:9003/v1/charges/by-order/{id}
          id: /order_id
          absent: [404]
