version: 1
about: Every member of an etcd cluster is replaced, and a restarted controller still finds it.
database: etcd

halls:
  - name: a
    triggers: watchesAndPoll
    targets:
      - {name: endpoints, format: Endpoints}
      - {name: peers, format: InitialCluster, holds: missing}
      - {name: map, format: MemberMap}

steps:
  - start: a
  - expect: {hall: a, within: 5s, holds: G0, reason: InSync, writes: 1}

  - note: A member that has not started is in the map, and in neither list.
  - addMember
  - expect: {hall: a, within: 2s, holds: G1, writes: 2}
  - startMember
  - expect: {hall: a, within: 2s, holds: G2, writes: 4}
  - removeMember
  - expect: {hall: a, within: 15s, holds: G3}

  - note: While hallsync is away, the last of its configured endpoints goes.
  - wait: 1s
  - stop: a
  - addMember
  - startMember
  - removeMember
  - addMember
  - startMember
  - removeMember
  - start: a
  - expect: {hall: a, within: 15s, holds: G9, reason: InSync}
