# One outage of a database pages once. Merge the inner route and the rules into your own configuration.
route:
  receiver: on-call
  routes:
    - matchers: [alertname =~ "Hallsync.*"]
      group_by: [database, cluster_id]
      # Each hall's alert begins to fire at a moment of its own.
      group_wait: 1m

receivers:
  - name: on-call

inhibit_rules:
  # With no answer, or the wrong database's, nothing is repaired: the rest are symptoms.
  - source_matchers: [alertname =~ "HallsyncCannotVerify|HallsyncIdentityMismatch"]
    target_matchers:
      - alertname =~ "Hallsync(GenerationMismatch|SameIDDrift|Held|StalePods|StaleClients|SubscribersBehind)"
    equal: [database, cluster_id]
  - source_matchers: [alertname = HallsyncGenerationMismatch, severity = critical]
    target_matchers: [alertname =~ "Hallsync(StalePods|StaleClients|SubscribersBehind)"]
    equal: [database, cluster_id]
