about: >
  A hedge cuts the tail. Three replicas answer in about 10 ms, but one request in 100 takes 1 s.
  A call that is slower than 95% of the others asks a second replica, and takes the first answer.

duration: 2m

fleets:
  callers:
    instances: 4
    rate: 500
    calls: search

servers:
  search:
    replicas: 3
    latency: {normal: 10ms, deviation: 1ms, outlier: 1s, outlier_share: 1%}

policies:
  no-hedge: {}
  hedge:
    hedge: {after: p95}

figures: [p50_ms, p99_ms, p999_ms, amplification]
