version: 1
about: A GitOps tool keeps restoring an old string, and hallsync names it and backs off.

halls:
  - name: a
    targets: [{name: app}]

steps:
  - start: a
  - changeCoordinators: a
  - expect: {hall: a, within: 5s, holds: G1, reason: InSync}

  - gitOps: {hall: a, copy: app, restores: G0, for: 4m}
  - expect: {hall: a, within: 30s, reason: Contested, says: argocd-controller}
  - wait: 4m
  - expect: {hall: a, within: 50s, holds: G1, reason: InSync}
