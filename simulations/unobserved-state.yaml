version: 1
about: Changes that no event announces are found by the timer, and one that came and went harms nothing.

halls:
  - name: a
    triggers: none
    targets: [{name: app}]
  - {name: b}

steps:
  - start: a
  - expect: {hall: a, within: 2s, reason: InSync}

  - note: Two changes fall between two reconciles. G1 is never seen, and never written.
  - changeCoordinators: b
  - wait: 2s
  - changeCoordinators: b
  - expect: {hall: a, within: 15s, holds: G2, writes: 3}

  - note: A copy goes wrong and comes right again, unseen.
  - write: {hall: a, copy: app, value: G0}
  - write: {hall: a, copy: app, value: G2}
  - wait: 1m
  - expect: {hall: a, reason: InSync, writes: 3}

  - note: A copy goes wrong and stays so, under a cache that says otherwise.
  - write: {hall: a, copy: app, value: G0}
  - expect: {hall: a, within: 45s, holds: G2, writes: 4}
