version: 1
about: A clone of the disks has the same ID, and is known by its other answer.

halls:
  - {name: a}

steps:
  - start: a
  - expect: {hall: a, within: 2s, reason: InSync}

  - cloneDatabase
  - point: {hall: a, at: G1}
  - expect: {hall: a, within: 2s, reason: IdentityMismatch, says: clone}

  - note: It may only be restarting, so its silence changes nothing until a person accepts the other.
  - deleteDatabase: G1
  - wait: 1m
  - expect: {hall: a, holds: G1, reason: IdentityMismatch, writes: 0}
  - checkNow: a
  - wait: 1m
  - expect: {hall: a, holds: G1, reason: IdentityMismatch, writes: 0}
  - accept: {hall: a, database: G0}
  - expect: {hall: a, within: 10s, holds: G0, reason: InSync}
