about: >
  Retries multiply down a chain. A calls B, and B calls C, each with three attempts. C fails every
  request at once. How many does it get for each call at A?

# With no duration, the run lasts until the last call has ended.
fleets:
  A:
    rate: 100
    for: 30s
    calls: B

servers:
  B: {calls: C}
  C: {}

faults:
  - {kind: error, server: C, status: 503}

defaults:
  retry: {attempts: 3}

policies:
  naive:
    budget: {enabled: false}
    breaker: {enabled: false}
    servers:
      B: {one_layer: false} # B does not tell A that it has retried already
  one-layer:
    budget: {enabled: false}
    breaker: {enabled: false}
  respite: {}

figures: [amplification, calls, p50_ms]
