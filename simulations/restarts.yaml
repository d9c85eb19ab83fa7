version: 1
about: >-
  Three halls serve one workload. Its pods are restarted once they are at risk, one at a time, never
  in a pause, and not again while the database keeps changing.
halls:
  - {name: a}
  - {name: b}
  - {name: c}
subscribers:
  - {name: shop, holds: G0, workload: labelled}
steps:
  - start: all
  - wait: 20s
  - suspend: all
  - wait: 20s
  - changeCoordinators: a
  - wait: 1m
  - expect: {hall: all, evictions: 0}
  - resume: all
  - expect: {hall: all, within: 1m, evictions: 3}
  - wait: 20s
  - changeCoordinators: b
  - wait: 3m
  - changeCoordinators: c
  - wait: 4m
  - expect: {hall: all, evictions: 3, says: "restarted lately"}
  - expect: {hall: all, within: 3m, evictions: 6}
