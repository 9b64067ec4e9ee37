telemetry:
  enabled: false
run_queue:
  dequeue_interval_seconds: 1
