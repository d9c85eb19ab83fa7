version: 1
about: >-
  Mistyped keys name another service's URL, its settings and a whole file. Only the real copy is repaired.
database: etcd
halls:
  - name: a
    targets:
      - {name: app}
      - {name: payments, holds: unrelated}
      - {name: settings, format: MemberMap, holds: unrelated, adopt: true}
      - {name: config, holds: file, adopt: true}
steps:
  - start: a
  - wait: 5s
  - addMember
  - startMember
  - expect: {hall: a, within: 30s, copy: app, holds: G2}
  - wait: 1m
  - expect: {hall: a, copy: payments, holds: unrelated, reason: Foreign}
  - expect: {hall: a, copy: settings, holds: unrelated}
  - expect: {hall: a, copy: config, holds: file}
