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
    limit: {adaptive: false}
    servers:
      B: {baggage: false} # B passes nothing on
  baggage: # B passes on the baggage that marks A's retries, as OpenTelemetry does by itself
    budget: {enabled: false}
    breaker: {enabled: false}
    limit: {adaptive: false}
  one-layer:
    budget: {enabled: false}
    breaker: {enabled: false}
    limit: {adaptive: false}
    servers:
      B: {one_layer: true} # B is written to copy X-Should-Retry into its own answer
  respite: {}

figures: [amplification, calls, p50_ms]
