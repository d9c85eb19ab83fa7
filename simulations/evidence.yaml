version: 1
about: >-
  A Service, and another cluster's list on the same port, outlast a change of members. So does a key
  that hallsync keeps, when a list that it has never seen comes back from Git.
database: etcd
frontDoor: true
halls:
  - name: a
    targets:
      - {name: app}
      - {name: service, holds: frontDoor}
      - {name: staging, holds: namesake}
subscribers:
  - {name: team, holds: namesake}
steps:
  - start: a
  - wait: 5s
  - addMember
  - startMember
  - removeMember
  - expect: {hall: a, within: 30s, copy: app, holds: G3, reason: Foreign}
  - expect: {hall: a, copy: service, holds: frontDoor}
  - expect: {hall: a, copy: staging, holds: namesake}
  - expect: {hall: a, copy: team, holds: namesake}
  - crash: a
  - write: {hall: a, copy: app, value: namesake}
  - expect: {hall: a, within: 1m, copy: app, holds: G3}
