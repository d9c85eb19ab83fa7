version: 1
about: >-
  A stranger poses as a hall while the database is out of reach. It gets no password and raises no alarm.
halls:
  - {name: a, credentials: true}
  - {name: b}
steps:
  - start: all
  - expect: {hall: all, within: 5s, reason: InSync}
  - stranger: all
  - outage: 1m
  - expect: {hall: all, within: 40s, reason: Unverified}
  - expect: {hall: all, within: 2m, reason: InSync, writes: 0}
