version: 1
about: A reconcile stalls with an answer in hand while the database moves on, and its write fails.

halls:
  - {name: a}
  - {name: b}

steps:
  - start: a
  - expect: {hall: a, within: 2s, reason: InSync}

  - trap: {hall: a, at: beforeStatusWrite, pause: 1m}
  - changeCoordinators: b
  - wait: 15s
  - note: The frozen reconcile holds G1. Hall a's own operator now moves the database to G2.
  - changeCoordinators: a
  - expect: {hall: a, within: 5s, holds: G2}
  - wait: 1m
  - expect: {hall: a, holds: G2, reason: InSync, writes: 0}

  - note: The same with a reconcile that stalls before it has decided anything.
  - trap: {hall: a, at: afterAnswer, pause: 1m}
  - wait: 15s
  - changeCoordinators: a
  - wait: 70s
  - expect: {hall: a, holds: G3, reason: InSync, writes: 0}
