about: >
  A fleet retries in step. A blip resets every call that 5,000 instances have in flight, and the
  service then only queues for 30 s. It has half as much capacity again as they need.

duration: 72s
sample: 10% # --full runs every instance

fleets:
  callers:
    instances: 5000
    rate: 50
    calls: service

servers:
  service:
    capacity: 375000
    latency: 1s

faults:
  - {kind: reset, server: service, at: 12s}
  - {kind: pause, server: service, at: 12s, for: 30s}

policies:
  fixed: &one-retry
    timeout: {attempt: 1.5s, headers: 1.5s}
    retry: {attempts: 2}
    backoff: {base: 500ms, jitter: none}
    budget: {enabled: false}
    breaker: {enabled: false}
    limit: {adaptive: false}
  jitter:
    <<: *one-retry
    backoff: {base: 500ms, jitter: full}
  respite: {}

figures: [peak_retries_per_100ms, retries, recovery_s]
