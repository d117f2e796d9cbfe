-- For wrk: ends its output with a line of JSON. It adds nothing to the cost of a request.
function done(summary, latency)
  local e = summary.errors
  print(string.format("[%d, %d, %d, %d]", summary.requests,
    e.connect + e.read + e.write + e.status + e.timeout, summary.duration, latency:percentile(99)))
end
