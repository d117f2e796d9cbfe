about: >
  A slow dependency uses up its caller's workers. Half of an app's requests need a database, whose
  answers take 8 s instead of 40 ms for a minute. What happens to the other half?

duration: 100s

fleets:
  users:
    rate: 150
    calls:
      to: app
      # Users are outside the comparison. Each asks once, and waits as long as it takes.
      policy:
        timeout: {attempt: 1h}
        retry: {attempts: 1}
        breaker: {enabled: false}
        limit: {adaptive: false}

servers:
  app:
    workers: 200
    queue: 0 # a request that finds no worker fails
    latency: 2ms
    calls: {to: database, share: 50%}
  database:
    latency: 40ms

faults:
  - {kind: slow, server: database, at: 20s, for: 1m, latency: 8s}

policies:
  no-timeout:
    timeout: {attempt: 1h}
    retry: {attempts: 1}
    breaker: {enabled: false}
    limit: {adaptive: false}
  timeout:
    timeout: {attempt: 2s, headers: 2s}
    retry: {attempts: 1}
    breaker: {enabled: false}
    limit: {adaptive: false}
  respite:
    limit: {concurrency: 50}

figures: [peak_workers, unrelated_success, success]
