# The example of Bronson, Aghayev, Charapko and Zhu, "Metastable Failures in Distributed Systems"
# (HotOS 2021).
about: >
  An outage outlasts its cause. A database that can serve 300 requests a second gets 280, and stops
  for 10 s. With one retry it then gets twice that, and answers only callers that have left.

duration: 4m

fleets:
  app:
    rate: 280
    calls: database

servers:
  database:
    capacity: 300
    latency: 10ms

faults:
  - {kind: pause, server: database, at: 20s, for: 10s}

policies:
  one-retry: &one-retry
    timeout: {attempt: 1s, headers: 1s}
    retry: {attempts: 2}
    backoff: {base: 0s}
    budget: {enabled: false}
    breaker: {enabled: false}
    limit: {adaptive: false}
  budget:
    <<: *one-retry
    budget: {enabled: true}
  respite: {}

figures: [final_load, final_goodput, recovery_s]
