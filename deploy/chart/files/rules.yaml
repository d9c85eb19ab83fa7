# hallsync's alerts, as a Prometheus rule file. The PrometheusRule is generated from this file.
# Every `for` outlasts a routine coordinator change, a controller restart and a change of leader.
# The label cluster_id tells apart databases that share a name, such as staging and production.
groups:
  - name: hallsync
    rules:
      # The database's own copies. Where there are several generations, it names each copy whose
      # generation no hall has been answered with. Halls with no cluster ID (FoundationDB 7.1, or no
      # answer yet) are compared within a namespace. The last part covers halls whose answers differ.
      - alert: HallsyncGenerationMismatch
        expr: >-
          group by (database, cluster_id, hall, object, target) (
            (
              label_replace(
                label_replace(hallsync_generation_info{owner!="application"}, "scope", "$1", "object", "(.*)/.*"),
                "scope", "$1", "cluster_id", "(.+)"
              )
              and on (database, scope) count by (database, scope) (
                group by (database, scope, generation_id) (
                  label_replace(
                    label_replace(hallsync_generation_info{owner!="application"}, "scope", "$1", "object", "(.*)/.*"),
                    "scope", "$1", "cluster_id", "(.+)"
                  )
                )
              ) > 1
              unless on (database, cluster_id, generation_id) hallsync_generation_info{target="database"}
            )
            or (
              hallsync_generation_info{target="database", cluster_id!=""}
              and on (database, cluster_id) count by (database, cluster_id) (
                group by (database, cluster_id, generation_id) (hallsync_generation_info{target="database"})
              ) > 1
            )
          )
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: >-
            In hall {{ $labels.hall }} of {{ $labels.database }},
            {{ if eq $labels.target "database" }}the answer differs from another hall's.{{ else }}{{ $labels.target }} holds another generation of the connection string.{{ end }}
          description: >-
            Servers and clients that start from an old string cannot connect once its addresses are
            gone. For the cause and the cure: hallsync status -A
          runbook_url: docs/runbook.md#hallsyncgenerationmismatch

      # An application's copy harms only that application.
      - alert: HallsyncGenerationMismatch
        expr: >-
          group by (database, cluster_id, hall, object, target) (
            hallsync_generation_info{owner="application"}
            and on (database, hall, object) hallsync_generation_info{target="database"}
            unless on (database, hall, object, generation_id) hallsync_generation_info{target="database"}
          )
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: In hall {{ $labels.hall }} of {{ $labels.database }}, an application's copy is stale, {{ $labels.target }}.
          description: >-
            That application cannot connect once the old addresses are gone. For the cause and the
            cure: hallsync status -A
          runbook_url: docs/runbook.md#hallsyncgenerationmismatch

      - alert: HallsyncSameIDDrift
        expr: max by (database, cluster_id, hall, object) (hallsync_same_id_drift_copies) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Hall {{ $labels.hall }} of {{ $labels.database }} has the right generation ID with wrong addresses.
          description: "A hand edit or a recovery has not reached {{ $labels.object }}. To see which copy: hallsync status -A"
          runbook_url: docs/runbook.md#hallsyncsameiddrift

      # The second half covers a hall that is Held while the database is away, and a controller that
      # runs but cannot finish a reconcile.
      - alert: HallsyncCannotVerify
        expr: >-
          group by (database, cluster_id, hall, object) (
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
          description: >-
            It gets no answer from the database or the API server, so {{ $labels.object }} repairs
            nothing. For the cause: hallsync status -A
          runbook_url: docs/runbook.md#hallsynccannotverify

      # Another hall sees this one's verdict expire, or its series have gone. A ConnectionSync that
      # its controller no longer reports, although that is serving, was deleted on purpose.
      - alert: HallsyncHallSilent
        expr: >-
          group by (database, cluster_id, hall) (
            label_replace(
              group by (database, cluster_id, peer_hall) (hallsync_peer_info{reason="Expired"}),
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
          description: >-
            Its controller is down or cut off, so nothing checks or repairs that hall. See whether it
            runs: kubectl get pods -A -l app.kubernetes.io/name=hallsync
          runbook_url: docs/runbook.md#hallsynchallsilent

      - alert: HallsyncPeerDown
        expr: max by (hall, peer) (hallsync_peer_up) == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Hall {{ $labels.hall }} cannot read the Kubernetes cluster {{ $labels.peer }}.
          description: >-
            Its own repairs go on, but the halls there are unknown to it, and cannot lead it back to
            the database. For the cause: hallsync status -A
          runbook_url: docs/runbook.md#hallsyncpeerdown

      - alert: HallsyncPeerTokenExpiring
        expr: max by (hall, peer) (hallsync_peer_token_expiry_timestamp_seconds) - time() < 7 * 86400
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The token with which hall {{ $labels.hall }} reads {{ $labels.peer }} expires within a week.
          description: Run hallsync link again, with every cluster's context, to renew it.
          runbook_url: docs/runbook.md#hallsyncpeertokenexpiring

      # A certificate that lives for days and is renewed in time changes before this fires.
      - alert: HallsyncCertificateExpiring
        expr: >-
          min by (database, cluster_id, hall, object) (
            hallsync_certificate_expiry_timestamp_seconds - time() < 4 * 3600
            or (
              hallsync_certificate_expiry_timestamp_seconds - time() < 7 * 86400
              unless changes(hallsync_certificate_expiry_timestamp_seconds[7d]) > 0
            )
          )
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The certificate with which hall {{ $labels.hall }} reaches {{ $labels.database }} expires soon.
          description: >-
            It has {{ $value | humanizeDuration }} left, and then the hall can verify nothing. Renew
            the Secret of {{ $labels.object }}; no restart is needed.
          runbook_url: docs/runbook.md#hallsynccertificateexpiring

      - alert: HallsyncIdentityMismatch
        expr: group by (database, cluster_id, hall, object) (hallsync_ready_info{reason="IdentityMismatch"})
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: Hall {{ $labels.hall }} of {{ $labels.database }} leads to another database.
          description: >-
            {{ $labels.object }} writes no copy until a person says which database is right. To see
            both: hallsync status -A
          runbook_url: docs/runbook.md#hallsyncidentitymismatch

      # The second half covers FoundationDB 7.1, where only the answers tell two databases apart.
      - alert: HallsyncNameShared
        expr: >-
          count by (database) (group by (database, cluster_id) (hallsync_in_sync{cluster_id!=""})) > 1
          or count by (database) (
            group by (database, generation_id) (hallsync_generation_info{target="database"})
          ) > 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The halls called {{ $labels.database }} belong to different databases.
          description: >-
            Either a hall has been pointed at the wrong database, or two databases share a name.
            To see which halls have which: hallsync status -A
          runbook_url: docs/runbook.md#hallsyncnameshared

      # A contested copy is right for a moment after each retry, hence the window.
      - alert: HallsyncContestedCopy
        expr: max by (database, cluster_id, hall, object) (max_over_time(hallsync_contested_copies[10m])) > 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: Something keeps reverting a repair in hall {{ $labels.hall }} of {{ $labels.database }}.
          description: "A copy of {{ $labels.object }} is stale meanwhile. To see it and its writer: hallsync status -A"
          runbook_url: docs/runbook.md#hallsynccontestedcopy

      - alert: HallsyncCopyUnwritable
        expr: group by (database, cluster_id, hall, object) (hallsync_ready_info{reason=~"Foreign|Forbidden|Blocked"})
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A copy in hall {{ $labels.hall }} of {{ $labels.database }} cannot be kept in step.
          description: "{{ $labels.object }} still keeps its other copies. For the copy and the cause: hallsync status -A"
          runbook_url: docs/runbook.md#hallsynccopyunwritable

      - alert: HallsyncHeld
        expr: group by (database, cluster_id, hall, object) (hallsync_ready_info{reason="Held"})
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: Hall {{ $labels.hall }} of {{ $labels.database }} has been held for an hour.
          description: "{{ $labels.object }} repairs nothing meanwhile. To see what holds it: hallsync status -A"
          runbook_url: docs/runbook.md#hallsyncheld

      - alert: HallsyncPauseForgotten
        expr: group by (database, cluster_id) (hallsync_paused == 1)
        for: 4h
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.database }} has been paused for four hours."
          description: "No copy is repaired meanwhile. Once the work is done: hallsync resume {{ $labels.database }}"
          runbook_url: docs/runbook.md#hallsyncpauseforgotten

      # Every hall sees the same subscribers, and a contested one is right for a moment after each retry.
      - alert: HallsyncSubscribersBehind
        expr: group by (database, cluster_id) (avg_over_time(hallsync_subscribers_ready[5m]) < 0.5)
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A subscriber of {{ $labels.database }} cannot be kept in step.
          description: "Its team has an event on the ConfigMap. To see which, and why: hallsync status -A"
          runbook_url: docs/runbook.md#hallsyncsubscribersbehind

      - alert: HallsyncStalePods
        expr: max by (database, cluster_id, hall, object) (hallsync_stale_pods) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Pods in hall {{ $labels.hall }} hold an old connection string of {{ $labels.database }}.
          description: "Stale pods: {{ $value }}. To see them: hallsync status -A"
          runbook_url: docs/runbook.md#hallsyncstalepods

      # A pod that is merely behind alerts nobody. Every hall sees the same subscribers' pods.
      - alert: HallsyncPodsAtRisk
        expr: max by (database, cluster_id, workload) (hallsync_workload_pods_at_risk) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Pods of {{ $labels.workload }} are at risk of losing {{ $labels.database }}.
          description: >-
            {{ $value }} of them hold an old string that may soon lead nowhere. For the command that
            mends them: hallsync status -A
          runbook_url: docs/runbook.md#hallsyncpodsatrisk

      # FoundationDB keeps a client's report for up to 11 minutes, and a scan's finding stands for up
      # to six more. Every hall sees the same clients.
      - alert: HallsyncStaleClients
        expr: max by (database, cluster_id) (hallsync_stale_clients) > 0
        for: 20m
        labels:
          severity: warning
        annotations:
          summary: Clients with an old cluster file make {{ $labels.database }} report itself unhealthy.
          description: "Stale clients: {{ $value }}. To see their pods and owners: hallsync status -A"
          runbook_url: docs/runbook.md#hallsyncstaleclients

      - alert: HallsyncGenerationsFlapping
        expr: max by (database, cluster_id) (increase(hallsync_generation_changes_total[15m])) > 6
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The coordinators or members of {{ $labels.database }} keep changing.
          description: "They changed more than six times in 15 minutes. To see which: hallsync history {{ $labels.database }}"
          runbook_url: docs/runbook.md#hallsyncgenerationsflapping
