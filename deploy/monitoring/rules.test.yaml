# Run with: promtool test rules deploy/monitoring/rules.test.yaml
# Each case lists every alert that fires, so it also shows which do not.
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  - name: a routine coordinator change pages no one
    interval: 1m
    input_series:
      - series: hallsync_generation_info{database="mydb", hall="a", object="fdb/mydb-a", target="database", generation_id="G1"}
        values: 1x4 stale
      - series: hallsync_generation_info{database="mydb", hall="a", object="fdb/mydb-a", target="database", generation_id="G2"}
        values: _x5 1x25
      - series: hallsync_generation_info{database="mydb", hall="a", object="fdb/mydb-a", target="fdb/mydb-a", generation_id="G1"}
        values: 1x7 stale
      - series: hallsync_generation_info{database="mydb", hall="a", object="fdb/mydb-a", target="fdb/mydb-a", generation_id="G2"}
        values: _x8 1x22
      - series: hallsync_ready_info{database="mydb", hall="a", object="fdb/mydb-a", status="Unknown", reason="Unverified"}
        values: _x4 1 stale
      - series: hallsync_in_sync{database="mydb", hall="a", object="fdb/mydb-a"}
        values: 1x3 0x5 1x20
      - series: hallsync_stale_pods{database="mydb", hall="a", object="fdb/mydb-a"}
        values: 0x6 3x2 0x20
      - series: hallsync_stale_clients{database="mydb", hall="a", object="fdb/mydb-a"}
        values: 0x4 2x17 0x8
      - series: hallsync_generation_changes_total{database="mydb", hall="a", object="fdb/mydb-a"}
        values: 0x4 1x25
    promql_expr_test:
      - eval_time: 6m
        expr: &firing sum without (alertstate) (ALERTS{alertstate="firing"})
      - eval_time: 8m
        expr: *firing
      - eval_time: 9m
        expr: *firing
      - eval_time: 12m
        expr: *firing
      - eval_time: 22m
        expr: *firing

  - name: a copy that stays behind the database fires, and clears once it is repaired
    interval: 1m
    input_series:
      - series: hallsync_generation_info{database="mydb", hall="a", object="fdb/mydb-a", target="database", generation_id="G2"}
        values: 1x20
      - series: hallsync_generation_info{database="mydb", hall="a", object="fdb/mydb-a", target="fdb/mydb-a", generation_id="G1"}
        values: 1x9 stale
      - series: hallsync_generation_info{database="mydb", hall="a", object="fdb/mydb-a", target="fdb/mydb-a", generation_id="G2"}
        values: _x10 1x10
    promql_expr_test:
      - eval_time: 4m
        expr: *firing
      - eval_time: 5m
        expr: *firing
        exp_samples:
          - labels: '{alertname="HallsyncGenerationMismatch", severity="critical", database="mydb", hall="a", object="fdb/mydb-a", target="fdb/mydb-a"}'
            value: 1
      - eval_time: 10m
        expr: *firing

  - name: halls that differ fire even when the database is silent
    interval: 1m
    input_series:
      - series: hallsync_generation_info{database="mydb", hall="a", object="fdb/mydb-a", target="fdb/mydb-a", generation_id="G1"}
        values: 1x9
      - series: hallsync_generation_info{database="mydb", hall="b", object="fdb/mydb-b", target="fdb/mydb-b", generation_id="G2"}
        values: 1x9
    promql_expr_test:
      - eval_time: 5m
        expr: *firing
        exp_samples:
          - labels: '{alertname="HallsyncGenerationMismatch", severity="critical", database="mydb", hall="a", object="fdb/mydb-a", target="fdb/mydb-a"}'
            value: 1
          - labels: '{alertname="HallsyncGenerationMismatch", severity="critical", database="mydb", hall="b", object="fdb/mydb-b", target="fdb/mydb-b"}'
            value: 1

  - name: an application's stale copy only warns
    interval: 1m
    input_series:
      - series: hallsync_generation_info{database="mydb", hall="a", object="fdb/mydb-a", target="database", owner="database", generation_id="G2"}
        values: 1x9
      - series: hallsync_generation_info{database="mydb", hall="a", object="fdb/mydb-a", target="configmap/shop:list", owner="application", generation_id="G1"}
        values: 1x9
      - series: hallsync_generation_info{database="mydb", hall="a", object="fdb/mydb-a", target="configmap/blog:list", owner="application", generation_id="G2"}
        values: 1x9
    promql_expr_test:
      - eval_time: 5m
        expr: *firing
        exp_samples:
          - labels: '{alertname="HallsyncGenerationMismatch", severity="warning", database="mydb", hall="a", object="fdb/mydb-a", target="configmap/shop:list"}'
            value: 1

  - name: a hall that has reached a clone fires
    interval: 1m
    input_series:
      - series: hallsync_generation_info{database="mydb", hall="a", object="fdb/mydb-a", cluster_id="x", target="database", generation_id="G1"}
        values: 1x9
      - series: hallsync_generation_info{database="mydb", hall="b", object="fdb/mydb-b", cluster_id="x", target="database", generation_id="G2"}
        values: 1x9
    promql_expr_test:
      - eval_time: 5m
        expr: *firing
        exp_samples:
          - labels: '{alertname="HallsyncGenerationMismatch", severity="critical", database="mydb", cluster_id="x", hall="a", object="fdb/mydb-a", target="database"}'
            value: 1
          - labels: '{alertname="HallsyncGenerationMismatch", severity="critical", database="mydb", cluster_id="x", hall="b", object="fdb/mydb-b", target="database"}'
            value: 1

  - name: two databases are not compared with each other
    interval: 1m
    input_series:
      - series: hallsync_generation_info{database="mydb", hall="a", object="fdb/mydb-a", target="database", generation_id="G1"}
        values: 1x9
      - series: hallsync_generation_info{database="other", hall="a", target="database", generation_id="G2"}
        values: 1x9
    promql_expr_test:
      - eval_time: 9m
        expr: *firing

  - name: namesakes warn, and page no one
    interval: 1m
    input_series:
      - series: hallsync_generation_info{database="mydb", hall="a", object="prod/mydb-a", cluster_id="x", target="database", generation_id="G1"}
        values: 1x20
      - series: hallsync_generation_info{database="mydb", hall="a", object="staging/mydb-a", cluster_id="y", target="database", generation_id="G2"}
        values: 1x20
    promql_expr_test:
      - eval_time: 14m
        expr: *firing
      - eval_time: 15m
        expr: *firing
        exp_samples:
          - labels: '{alertname="HallsyncNameShared", severity="warning", database="mydb"}'
            value: 1

  - name: namesakes warn while neither answers
    interval: 1m
    input_series:
      - series: hallsync_in_sync{database="mydb", hall="a", object="prod/mydb-a", cluster_id="x"}
        values: 1x20
      - series: hallsync_in_sync{database="mydb", hall="a", object="staging/mydb-a", cluster_id="y"}
        values: 1x20
    promql_expr_test:
      - eval_time: 15m
        expr: *firing
        exp_samples:
          - labels: '{alertname="HallsyncNameShared", severity="warning", database="mydb"}'
            value: 1

  - name: namesakes with no cluster ID warn, and page no one
    interval: 1m
    input_series:
      - series: hallsync_generation_info{database="mydb", hall="a", object="prod/mydb-a", target="database", generation_id="G1"}
        values: 1x20
      - series: hallsync_generation_info{database="mydb", hall="a", object="staging/mydb-a", target="database", generation_id="G2"}
        values: 1x20
    promql_expr_test:
      - eval_time: 14m
        expr: *firing
      - eval_time: 15m
        expr: *firing
        exp_samples:
          - labels: '{alertname="HallsyncNameShared", severity="warning", database="mydb"}'
            value: 1

  - name: halls of one database are compared across namespaces, and its namesake is not named
    interval: 1m
    input_series:
      - series: hallsync_generation_info{database="mydb", hall="a", object="az1/mydb-a", cluster_id="x", target="database", generation_id="G2"}
        values: 1x20
      - series: hallsync_generation_info{database="mydb", hall="a", object="az2/mydb-a", cluster_id="x", target="fdb/mydb-a", generation_id="G1"}
        values: 1x20
      - series: hallsync_generation_info{database="mydb", hall="a", object="staging/mydb-a", cluster_id="y", target="database", generation_id="G3"}
        values: 1x20
    promql_expr_test:
      - eval_time: 5m
        expr: *firing
        exp_samples:
          - labels: '{alertname="HallsyncGenerationMismatch", severity="critical", database="mydb", cluster_id="x", hall="a", object="az2/mydb-a", target="fdb/mydb-a"}'
            value: 1

  - name: the same ID with other addresses fires
    interval: 1m
    input_series:
      - series: hallsync_same_id_drift_copies{database="mydb", hall="a", object="fdb/mydb-a"}
        values: 1x9
    promql_expr_test:
      - eval_time: 4m
        expr: *firing
      - eval_time: 5m
        expr: *firing
        exp_samples:
          - labels: '{alertname="HallsyncSameIDDrift", severity="critical", database="mydb", hall="a", object="fdb/mydb-a"}'
            value: 1

  - name: a database that does not answer fires
    interval: 1m
    input_series:
      - series: hallsync_ready_info{database="mydb", hall="a", object="fdb/mydb-a", status="Unknown", reason="Unverified"}
        values: 1x9 stale
    promql_expr_test:
      - eval_time: 4m
        expr: *firing
      - eval_time: 5m
        expr: *firing
        exp_samples:
          - labels: '{alertname="HallsyncCannotVerify", severity="critical", database="mydb", hall="a", object="fdb/mydb-a"}'
            value: 1
      - eval_time: 10m
        expr: *firing

  - name: an expired verdict fires, and a long interval does not
    interval: 1m
    input_series:
      - series: hallsync_last_verified_timestamp_seconds{database="mydb", hall="a", object="fdb/mydb-a"}
        values: 0x20
      - series: hallsync_valid_until_timestamp_seconds{database="mydb", hall="a", object="fdb/mydb-a"}
        values: 180x20
      - series: hallsync_last_verified_timestamp_seconds{database="mydb", hall="b", object="fdb/mydb-b"}
        values: 0x20
      - series: hallsync_valid_until_timestamp_seconds{database="mydb", hall="b", object="fdb/mydb-b"}
        values: 10800x20
    promql_expr_test:
      - eval_time: 8m
        expr: *firing
      - eval_time: 9m
        expr: *firing
        exp_samples:
          - labels: '{alertname="HallsyncCannotVerify", severity="critical", database="mydb", hall="a", object="fdb/mydb-a"}'
            value: 1

  - name: a controller that disappears fires, although other halls and a standby are up
    interval: 1m
    input_series:
      - series: hallsync_in_sync{database="mydb", hall="a", object="fdb/mydb-a"}
        values: 1x4 stale
      - series: hallsync_serving{hall="a", instance="leader"}
        values: 1x4 stale
      - series: hallsync_serving{hall="a", instance="standby"}
        values: 0x20
      - series: hallsync_serving{hall="b"}
        values: 1x20
    promql_expr_test:
      - eval_time: 9m
        expr: *firing
      - eval_time: 10m
        expr: *firing
        exp_samples:
          - labels: '{alertname="HallsyncHallSilent", severity="critical", database="mydb", hall="a"}'
            value: 1

  - name: a hall that another sees expire fires
    interval: 1m
    input_series:
      - series: hallsync_peer_info{database="mydb", hall="b", object="fdb/mydb-b", peer_hall="a", reason="Expired"}
        values: 1x9
    promql_expr_test:
      - eval_time: 4m
        expr: *firing
      - eval_time: 5m
        expr: *firing
        exp_samples:
          - labels: '{alertname="HallsyncHallSilent", severity="critical", database="mydb", hall="a"}'
            value: 1

  - name: a change of leader pages no one
    interval: 1m
    input_series:
      - series: hallsync_in_sync{database="mydb", hall="a", object="fdb/mydb-a", instance="old"}
        values: 1x4 stale
      - series: hallsync_in_sync{database="mydb", hall="a", object="fdb/mydb-a", instance="new"}
        values: _x7 1x20
    promql_expr_test:
      - eval_time: 20m
        expr: *firing

  - name: a deleted ConnectionSync pages no one
    interval: 1m
    input_series:
      - series: hallsync_in_sync{database="mydb", hall="a", object="fdb/mydb-a", job="one-hall"}
        values: 1x4 stale
      - series: hallsync_serving{hall="a", job="one-hall"}
        values: 1x20
      - series: hallsync_in_sync{database="mydb", hall="b", object="fdb/mydb-b", job="all-halls"}
        values: 1x4 stale
      - series: hallsync_serving{job="all-halls"}
        values: 1x20
    promql_expr_test:
      - eval_time: 20m
        expr: *firing

  - name: another database fires
    interval: 1m
    input_series:
      - series: hallsync_ready_info{database="mydb", hall="a", object="fdb/mydb-a", status="False", reason="IdentityMismatch"}
        values: 1x9
    promql_expr_test:
      - eval_time: 1m
        expr: *firing
      - eval_time: 2m
        expr: *firing
        exp_samples:
          - labels: '{alertname="HallsyncIdentityMismatch", severity="critical", database="mydb", hall="a", object="fdb/mydb-a"}'
            value: 1

  - name: a contested copy keeps firing between retries
    interval: 1m
    input_series:
      - series: hallsync_contested_copies{database="mydb", hall="a", object="fdb/mydb-a"}
        values: 1 0x2 1x1 0x20
    promql_expr_test:
      - eval_time: 1m
        expr: *firing
      - eval_time: 3m
        expr: *firing
        exp_samples:
          - labels: '{alertname="HallsyncContestedCopy", severity="warning", database="mydb", hall="a", object="fdb/mydb-a"}'
            value: 1
      - eval_time: 20m
        expr: *firing

  - name: a copy that cannot be written fires
    interval: 1m
    input_series:
      - series: hallsync_ready_info{database="mydb", hall="a", object="fdb/mydb-a", status="False", reason="Forbidden"}
        values: 1x20
    promql_expr_test:
      - eval_time: 14m
        expr: *firing
      - eval_time: 15m
        expr: *firing
        exp_samples:
          - labels: '{alertname="HallsyncCopyUnwritable", severity="warning", database="mydb", hall="a", object="fdb/mydb-a"}'
            value: 1

  - name: a forgotten hold fires after an hour
    interval: 1m
    input_series:
      - series: hallsync_ready_info{database="mydb", hall="a", object="fdb/mydb-a", status="False", reason="Held"}
        values: 1x70
    promql_expr_test:
      - eval_time: 59m
        expr: *firing
      - eval_time: 60m
        expr: *firing
        exp_samples:
          - labels: '{alertname="HallsyncHeld", severity="warning", database="mydb", hall="a", object="fdb/mydb-a"}'
            value: 1

  - name: stale pods fire
    interval: 1m
    input_series:
      - series: hallsync_stale_pods{database="mydb", hall="a", object="fdb/mydb-a"}
        values: 2x20
    promql_expr_test:
      - eval_time: 9m
        expr: *firing
      - eval_time: 10m
        expr: *firing
        exp_samples:
          - labels: '{alertname="HallsyncStalePods", severity="warning", database="mydb", hall="a", object="fdb/mydb-a"}'
            value: 1

  - name: stale clients fire once for all halls
    interval: 1m
    input_series:
      - series: hallsync_stale_clients{database="mydb", hall="a", object="fdb/mydb-a"}
        values: 1x25
      - series: hallsync_stale_clients{database="mydb", hall="b", object="fdb/mydb-b"}
        values: 1x25
    promql_expr_test:
      - eval_time: 19m
        expr: *firing
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - labels: '{alertname="HallsyncStaleClients", severity="warning", database="mydb"}'
            value: 1

  - name: a change every minute fires
    interval: 1m
    input_series:
      - series: hallsync_generation_changes_total{database="mydb", hall="a", object="fdb/mydb-a"}
        values: 0+1x20
    promql_expr_test:
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - labels: '{alertname="HallsyncGenerationsFlapping", severity="warning", database="mydb"}'
            value: 1

  - name: three halls that each move the coordinators once page no one
    interval: 1m
    input_series:
      - series: hallsync_generation_changes_total{database="mydb", hall="a", object="fdb/mydb-a"}
        values: 0 1 2 3x20
      - series: hallsync_generation_changes_total{database="mydb", hall="b", object="fdb/mydb-b"}
        values: 0 1 2 3x20
    promql_expr_test:
      - eval_time: 10m
        expr: *firing
      - eval_time: 15m
        expr: *firing

  - name: a pause of every hall fires once, and only after hours
    interval: 1m
    input_series:
      - series: hallsync_paused{database="mydb", hall="a", object="fdb/mydb-a"}
        values: 1x250
      - series: hallsync_paused{database="mydb", hall="b", object="fdb/mydb-b"}
        values: 1x250
    promql_expr_test:
      - eval_time: 3h
        expr: *firing
      - eval_time: 4h
        expr: *firing
        exp_samples:
          - labels: '{alertname="HallsyncPauseForgotten", severity="warning", database="mydb"}'
            value: 1

  - name: a subscriber that is right only for a moment fires, and one that was behind for a moment does not
    interval: 1m
    input_series:
      - series: hallsync_subscribers_ready{database="mydb", hall="a", object="fdb/mydb-a"}
        values: 0x7 1 0x20
      - series: hallsync_subscribers_ready{database="other", hall="a", object="fdb/other-a"}
        values: 1x7 0 1x20
    promql_expr_test:
      - eval_time: 16m
        expr: *firing
        exp_samples:
          - labels: '{alertname="HallsyncSubscribersBehind", severity="warning", database="mydb"}'
            value: 1

  - name: pods at risk fire once for all halls, and pods that are only behind do not
    interval: 1m
    input_series:
      - series: hallsync_workload_pods_at_risk{database="mydb", hall="a", object="fdb/mydb-a", workload="shop/Deployment/web"}
        values: 2x20
      - series: hallsync_workload_pods_at_risk{database="mydb", hall="b", object="fdb/mydb-b", workload="shop/Deployment/web"}
        values: 2x20
      - series: hallsync_client_pods{database="other", hall="a", object="fdb/other-a", state="behind"}
        values: 9x20
    promql_expr_test:
      - eval_time: 9m
        expr: *firing
      - eval_time: 10m
        expr: *firing
        exp_samples:
          - labels: '{alertname="HallsyncPodsAtRisk", severity="warning", database="mydb", workload="shop/Deployment/web"}'
            value: 1

  - name: a peer that cannot be read warns, and its halls are not called silent
    interval: 1m
    input_series:
      - series: hallsync_peer_up{hall="dc1", peer="dc2"}
        values: 0x20
      - series: hallsync_peer_info{database="mydb", hall="dc1", object="fdb/mydb", peer_hall="dc2", reason="PeerUnreadable"}
        values: 1x20
    promql_expr_test:
      - eval_time: 4m
        expr: *firing
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - labels: '{alertname="HallsyncPeerDown", severity="warning", hall="dc1", peer="dc2"}'
            value: 1

  - name: a token warns in its last week
    interval: 1m
    input_series:
      - series: hallsync_peer_token_expiry_timestamp_seconds{hall="dc1", peer="dc2"}
        values: 500000x20
      - series: hallsync_peer_token_expiry_timestamp_seconds{hall="dc1", peer="dc3"}
        values: 700000x20
    promql_expr_test:
      - eval_time: 15m
        expr: *firing
        exp_samples:
          - labels: '{alertname="HallsyncPeerTokenExpiring", severity="warning", hall="dc1", peer="dc2"}'
            value: 1

  - name: a certificate warns in its last week, and one that is renewed often only in its last hours
    interval: 1m
    input_series:
      - series: hallsync_certificate_expiry_timestamp_seconds{database="mydb", hall="a", object="fdb/mydb-a"}
        values: 500000x20
      - series: hallsync_certificate_expiry_timestamp_seconds{database="mydb", hall="b", object="fdb/mydb-b"}
        values: 30000 90000x20
      - series: hallsync_certificate_expiry_timestamp_seconds{database="mydb", hall="c", object="fdb/mydb-c"}
        values: 5000 9000x20
    promql_expr_test:
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - labels: '{alertname="HallsyncCertificateExpiring", severity="warning", database="mydb", hall="a", object="fdb/mydb-a"}'
            value: 1
          - labels: '{alertname="HallsyncCertificateExpiring", severity="warning", database="mydb", hall="c", object="fdb/mydb-c"}'
            value: 1
