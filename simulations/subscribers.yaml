version: 1
about: >-
  Any live hall keeps a subscriber, and only its string. One team's mistake is no other's, nor the hall's.
halls:
  - {name: a}
  - {name: b}
subscribers:
  - {name: shop, holds: embedded G0}
  - {name: typo, holds: garbage}
steps:
  - start: all
  - expect: {hall: all, within: 5s, reason: InSync, says: "1 of 2 hold"}
  - stop: a
  - changeCoordinators: a
  - expect: {hall: b, within: 20s, copy: shop, holds: embedded G1}
  - start: a
  - suspend: all
  - expect: {hall: all, within: 20s, says: Paused}
  - changeCoordinators: b
  - wait: 1m
  - expect: {hall: b, copy: shop, holds: embedded G1}
  - resume: a
  - expect: {hall: a, within: 5s, copy: shop, holds: embedded G2}
  - expect: {hall: a, within: 5s, copy: typo, holds: garbage, reason: InSync}
