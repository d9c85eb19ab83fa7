version: 1
about: An operator's reconcile that was in flight reverts a repair once, which is no contest.

halls:
  - {name: a, serverSideApply: true}
  - {name: b}

steps:
  - start: all
  - expect: {hall: all, within: 2s, reason: InSync}

  - stallOperator: {hall: a, for: 20s}
  - wait: 1s
  - changeCoordinators: b
  - expect: {hall: a, within: 5s, holds: G1, writes: 2}
  - expect: {hall: a, within: 20s, copy: status, holds: G0}
  - wait: 2s
  - expect: {hall: a, holds: G1, reason: InSync}
