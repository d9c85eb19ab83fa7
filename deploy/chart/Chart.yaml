apiVersion: v2
name: hallsync
description: Keeps every copy of a FoundationDB or etcd connection string equal to what the database reports
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
keywords: [foundationdb, etcd, controller]
