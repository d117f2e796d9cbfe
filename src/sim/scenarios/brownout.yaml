about: >
  A service is failing, but far from dead. For 40 s it answers 60% of requests with a 503, whatever
  its load. Later it is four times slower for 40 s, and so can serve only 75 of its 200 calls a second.

duration: 160s

fleets:
  app: {instances: 10, rate: 20, calls: api}

servers:
  api:
    workers: 15
    latency: {median: 44ms, p99: 145ms}

faults:
  - {kind: error, server: api, at: 15s, for: 40s, share: 60%}
  - {kind: slow, server: api, at: 75s, for: 40s, latency: 200ms}

policies:
  bare:
    retry: {attempts: 1}
    breaker: {enabled: false}
    limit: {adaptive: false}
  breaker:
    breaker: {failure_ratio: 50%}
    limit: {adaptive: false}
  respite: {}

figures: [success, amplification, recovery_s]
