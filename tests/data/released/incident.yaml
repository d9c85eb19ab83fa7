version: 1
about: Two of three halls keep an old string for days, until hallsync starts.

# The strings of FoundationDB/fdb-kubernetes-operator issue 2171. Nothing dials them.
generations:
  - mydb:mCYmFHPkEfyKO5gl8ae5ocZPq2a0IJW4@10.10.20.248:4501,10.20.22.192:4501,10.20.67.101:4501,10.10.210.33:4501,10.10.241.115:4501,10.10.268.53:4501,10.10.277.35:4501,10.10.285.107:4501,10.20.220.3:4501
  - mydb:dZiqyRWzkuM8tZ6hHx4Z3xWsFdu4BV0F@10.10.2.18:4501,10.20.22.84:4501,10.20.60.215:4501,10.20.67.98:4501,10.20.81.100:4501,10.10.265.72:4501,10.20.217.63:4501,10.20.240.122:4501,10.20.243.153:4501
  - mydb:9pION4FdMvW53gB4ikdjo61cs7HQKtK3@10.20.22.84:4501,10.20.60.215:4501,10.20.67.98:4501,10.20.81.100:4501,10.10.220.14:4501,10.10.265.72:4501,10.20.200.1:4501,10.20.217.63:4501,10.20.243.153:4501

halls:
  - {name: a, operator: v1, holds: G1}
  - {name: b, operator: v1, holds: G2, seed: G0}
  - {name: c, operator: v1, holds: G1, seed: G0}

steps:
  - note: Hall b has moved the coordinators. Nothing wakes the other operators.
  - wait: 3d
  - expect: {hall: a, holds: G1}
  - expect: {hall: c, holds: G1}

  - note: Two halls agree, and both are wrong. hallsync asks the database.
  - start: all
  - expect: {hall: all, within: 2s, holds: G2, reason: InSync}
  - expect: {hall: b, writes: 0}
