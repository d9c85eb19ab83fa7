# hallsync's alerts, as a Prometheus rule file. The PrometheusRule is generated from this file.
# Every `for` outlasts a routine coordinator change, a controller restart and a change of leader.
groups:
  - name: hallsync
    rules:
      - alert: HallsyncGenerationMismatch
        expr: count by (database) (group by (database, generation_id) (hallsync_generation_info)) > 1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Copies of the connection string of {{ $labels.database }} differ.
          description: >-
            {{ $value }} generations are in use. Clients with an old one cannot connect once its
            coordinators are gone. To see who is behind: hallsync status -A
          runbook_url: docs/runbook.md#hallsyncgenerationmismatch

      - alert: HallsyncSameIDDrift
        expr: max by (database, hall, object) (hallsync_same_id_drift_copies) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Hall {{ $labels.hall }} of {{ $labels.database }} has the right generation ID with wrong addresses.
          description: A hand edit or a recovery tool has left {{ $labels.object }} behind.
          runbook_url: docs/runbook.md#hallsyncsameiddrift

      # The second half covers a hall that is Held while the database is away, and a controller that
      # runs but cannot finish a reconcile.
      - alert: HallsyncCannotVerify
        expr: >-
          group by (database, hall, object) (
            hallsync_ready_info{reason=~"Unverified|Pending"}
            or (
              hallsync_last_verified_timestamp_seconds < time() - 180
              unless hallsync_valid_until_timestamp_seconds > time()
            )
          )
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Hall {{ $labels.hall }} cannot verify the connection string of {{ $labels.database }}.
          description: No copy of {{ $labels.object }} is repaired until the database and the API server answer.
          runbook_url: docs/runbook.md#hallsynccannotverify

      # Another hall sees this one's verdict expire, or its series have gone. A ConnectionSync that
      # its controller no longer reports, although that is serving, was deleted on purpose.
      - alert: HallsyncHallSilent
        expr: >-
          group by (database, hall) (
            label_replace(
              group by (database, peer_hall) (hallsync_peer_info{reason="Expired"}),
              "hall", "$1", "peer_hall", "(.*)"
            )
            or (
              max_over_time(hallsync_in_sync[6h])
              unless on (database, hall, object) hallsync_in_sync
              unless on (job, namespace, hall) hallsync_serving == 1
              unless on (job, namespace) hallsync_serving{hall=""} == 1
            )
          )
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Hall {{ $labels.hall }} of {{ $labels.database }} has gone silent.
          description: Its controller is down or cut off, so nothing checks or repairs that hall.
          runbook_url: docs/runbook.md#hallsynchallsilent

      - alert: HallsyncIdentityMismatch
        expr: group by (database, hall, object) (hallsync_ready_info{reason="IdentityMismatch"})
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: Hall {{ $labels.hall }} of {{ $labels.database }} leads to another database.
          description: No copy of {{ $labels.object }} is written until a person says which database is right.
          runbook_url: docs/runbook.md#hallsyncidentitymismatch

      # A contested copy is right for a moment after each retry, hence the window.
      - alert: HallsyncContestedCopy
        expr: max by (database, hall, object) (max_over_time(hallsync_contested_copies[10m])) > 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: Something keeps reverting a repair in hall {{ $labels.hall }} of {{ $labels.database }}.
          description: The status of {{ $labels.object }} names the copy and the other writer.
          runbook_url: docs/runbook.md#hallsynccontestedcopy

      - alert: HallsyncCopyUnwritable
        expr: group by (database, hall, object) (hallsync_ready_info{reason=~"Foreign|Forbidden|Blocked"})
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A copy in hall {{ $labels.hall }} of {{ $labels.database }} cannot be kept in step.
          description: The status of {{ $labels.object }} names the copy and the cause.
          runbook_url: docs/runbook.md#hallsynccopyunwritable

      - alert: HallsyncHeld
        expr: group by (database, hall, object) (hallsync_ready_info{reason="Held"})
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: Hall {{ $labels.hall }} of {{ $labels.database }} has been held for an hour.
          description: No copy of {{ $labels.object }} is repaired meanwhile. Its status says what holds it.
          runbook_url: docs/runbook.md#hallsyncheld

      - alert: HallsyncPauseForgotten
        expr: group by (database) (hallsync_paused == 1)
        for: 4h
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.database }} has been paused for four hours."
          description: "No copy is repaired meanwhile. Once the work is done: hallsync resume {{ $labels.database }}"
          runbook_url: docs/runbook.md#hallsyncpauseforgotten

      # Every hall sees the same subscribers, and a contested one is right for a moment after each retry.
      - alert: HallsyncSubscribersBehind
        expr: group by (database) (avg_over_time(hallsync_subscribers_ready[5m]) < 0.5)
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A subscriber of {{ $labels.database }} cannot be kept in step.
          description: The condition SubscribersReady names it, and its team has an event on the ConfigMap.
          runbook_url: docs/runbook.md#hallsyncsubscribersbehind

      - alert: HallsyncStalePods
        expr: max by (database, hall, object) (hallsync_stale_pods) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Pods in hall {{ $labels.hall }} hold an old connection string of {{ $labels.database }}.
          description: "Stale pods: {{ $value }}. The status of {{ $labels.object }} names them."
          runbook_url: docs/runbook.md#hallsyncstalepods

      # FoundationDB keeps a client's report for up to 11 minutes, and a scan's finding stands for up
      # to six more. Every hall sees the same clients.
      - alert: HallsyncStaleClients
        expr: max by (database) (hallsync_stale_clients) > 0
        for: 20m
        labels:
          severity: warning
        annotations:
          summary: Clients with an old cluster file make {{ $labels.database }} report itself unhealthy.
          description: "Stale clients: {{ $value }}. To see their pods and owners: hallsync status -A"
          runbook_url: docs/runbook.md#hallsyncstaleclients

      - alert: HallsyncGenerationsFlapping
        expr: max by (database) (increase(hallsync_generation_changes_total[15m])) > 6
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The coordinators or members of {{ $labels.database }} keep changing.
          description: The generation has changed more than six times in 15 minutes.
          runbook_url: docs/runbook.md#hallsyncgenerationsflapping
