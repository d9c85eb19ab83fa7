version: 1
about: A person points a hall at a restored database while the old one runs, and that stands.

halls:
  - name: a
    targets: [{name: app}]

steps:
  - start: a
  - expect: {hall: a, within: 2s, reason: InSync}

  - restoreDatabase
  - skip: a
  - point: {hall: a, at: G1}
  - expect: {hall: a, within: 2s, reason: Held}
  - unskip: a
  - expect: {hall: a, within: 2s, reason: IdentityMismatch}
  - crash: a
  - wait: 1m
  - expect: {hall: a, copy: status, holds: G1, reason: IdentityMismatch, writes: 0}

  - accept: {hall: a, database: G1}
  - expect: {hall: a, within: 5s, holds: G1, reason: InSync, writes: 1}
