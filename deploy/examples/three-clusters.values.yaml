# A Kubernetes cluster for each hall. This is dc1's release, in its database's namespace. Once all three
# are installed, let them see each other: hallsync link --context dc1 --context dc2 --context dc3
halls:
  - name: dc1
serveDefaultHall: false
