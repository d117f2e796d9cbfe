about: >
  More calls come than a service can take. It can serve 300 a second, and for a minute it gets 900.
  It queues them all, and answers even those whose callers have left.

duration: 2m

fleets:
  steady: {instances: 10, rate: 20, calls: api}
  surge: {instances: 10, rate: 70, calls: api, at: 20s, for: 1m}

servers:
  api:
    workers: 15
    latency: {median: 44ms, p99: 145ms}

policies:
  bare: &bare
    retry: {attempts: 1}
    breaker: {enabled: false}
    limit: {adaptive: false}
  breaker:
    breaker: {failure_ratio: 50%}
    limit: {adaptive: false}
  tuned-limit: # someone has measured the service, and divided it among the instances
    <<: *bare
    limit: {adaptive: false, concurrency: 3}
  respite: {}

figures: [success, final_goodput, peak_queue, p99_ms]
