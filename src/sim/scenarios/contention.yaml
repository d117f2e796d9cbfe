# The experiment of Marc Brooker, "Exponential Backoff And Jitter" (AWS Architecture Blog).
about: >
  Jitter spreads out clients that collide. They all start together, and each must read a value and
  write it back before another does. Which backoff gets them through with the fewest writes?

trials: 150

fleets:
  writers:
    instances: [10, 50, 100]
    burst: 1
    calls: {to: store, method: PUT}

servers:
  store:
    conflicts: true # a write that lost the race gets 412
    network: {normal: 10ms, deviation: 2ms}

defaults:
  retry: {attempts: 1000000, on: [412]}
  backoff: {base: 10ms, cap: 2s}
  budget: {enabled: false}
  breaker: {enabled: false}
  limit: {adaptive: false}

policies:
  none:
    backoff: {base: 0s}
  exponential:
    backoff: {jitter: none}
  equal:
    backoff: {jitter: equal}
  full:
    backoff: {jitter: full}
  decorrelated:
    backoff: {jitter: decorrelated, base: 5ms}

figures: [calls, time_ms]
