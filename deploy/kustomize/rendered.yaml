# Rendered from the chart by scripts/generate. Do not edit.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    hallsync.dev/version: "0.2.0"
  name: connectionsyncs.hallsync.dev
spec:
  group: hallsync.dev
  names:
    kind: ConnectionSync
    plural: connectionsyncs
    shortNames:
    - csync
    singular: connectionsync
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.database
      name: Database
      type: string
    - jsonPath: .spec.hall
      name: Hall
      priority: 1
      type: string
    - jsonPath: .status.mode
      name: Mode
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.generationID
      name: Generation
      type: string
    - jsonPath: .status.verifiedAt
      name: Last Verified
      priority: 1
      type: date
    - jsonPath: .status.validUntil
      name: Valid Until
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Keeps one hall's copies of a connection string equal to what the database
          itself reports.
        properties:
          spec:
            description: >-
              Keeps one hall's copies of a connection string equal to what the database
              itself reports.
            properties:
              database:
                description: The database's name. Give it the same one in every hall.
                maxLength: 253
                minLength: 1
                pattern: ^[A-Za-z0-9_][-A-Za-z0-9_.]*$
                type: string
              hall:
                description: >-
                  This hall's name. The controller started with the same --hall serves this
                  object.
                maxLength: 63
                minLength: 1
                pattern: ^[A-Za-z0-9_][-A-Za-z0-9_.]*$
                type: string
              identity:
                description: |-
                  Accept the database with this cluster ID, in place of the one pinned in status.identity. If you
                  set a description and not a cluster ID, any database with that description is accepted.
                maxLength: 253
                pattern: ^[A-Za-z0-9_]*$
                type: string
              interval:
                default: 10s
                description: How often to check when nothing triggers a check, such as 10s or 1h.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: interval must be a duration between 100ms and 24h, such as 10s
                  rule: >-
                    self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self) >=
                    duration('100ms') && duration(self) <= duration('24h')
              mode:
                default: Repair
                description: Repair rewrites stale copies. Observe reports them and writes no copy.
                enum:
                - Repair
                - Observe
                type: string
              podGracePeriod:
                default: 2m
                description: How long a pod may lag behind the database before it counts as stale.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: podGracePeriod must be a duration of at most 24h, such as 2m
                  rule: >-
                    self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self) <=
                    duration('24h')
              pods:
                description: Pods whose monitors' reports decide Ready, beside the database's own pods.
                items:
                  properties:
                    namespace:
                      description: |-
                        Another namespace. A pod there counts only if it carries hallsync.dev/allow-from, or uses a
                        listed target that does.
                      maxLength: 63
                      nullable: true
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    selector:
                      description: Which pods, by label.
                      properties:
                        matchExpressions:
                          description: Requirements that must all hold.
                          items:
                            properties:
                              key:
                                description: The label's key.
                                type: string
                              operator:
                                description: How the label relates to the values.
                                enum:
                                - In
                                - NotIn
                                - Exists
                                - DoesNotExist
                                type: string
                              values:
                                description: The values, for In and NotIn.
                                items:
                                  type: string
                                maxItems: 64
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                            x-kubernetes-validations:
                            - message: In and NotIn need values; Exists and DoesNotExist take none
                              rule: >-
                                (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) >
                                0)
                          maxItems: 16
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: Labels that must all be present with these values.
                          maxProperties: 32
                          type: object
                      type: object
                  required:
                  - selector
                  type: object
                maxItems: 16
                type: array
              source:
                description: "The database to ask: exactly one of foundationDB and etcd."
                properties:
                  etcd:
                    description: An etcd cluster.
                    nullable: true
                    properties:
                      endpoints:
                        description: |-
                          Client URLs to reach the cluster by. One live member is enough. A Service or load balancer
                          that is named here is a front door: a copy that lists it is never stale on that account.
                        items:
                          maxLength: 300
                          type: string
                        maxItems: 16
                        minItems: 1
                        type: array
                        x-kubernetes-validations:
                        - message: an endpoint must be one URL with a port, such as https://etcd-0.etcd:2379
                          rule: self.all(e, e.matches('^(?i)(https?://)?[^/ ,]+:[0-9]+/?$'))
                      includeLearners:
                        description: "Publish learners too. Set it alike in every hall: it is part of the generation ID."
                        type: boolean
                      minVoters:
                        description: |-
                          Publish nothing until this many voters have started for the first time. By default, every
                          voter that the cluster was founded with.
                        format: int32
                        maximum: 99.0
                        minimum: 1.0
                        nullable: true
                        type: integer
                      secretName:
                        description: >-
                          A Secret in this namespace with any of ca.crt, tls.crt, tls.key, username and
                          password.
                        maxLength: 253
                        nullable: true
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                    required:
                    - endpoints
                    type: object
                  foundationDB:
                    description: A FoundationDB database.
                    nullable: true
                    properties:
                      cluster:
                        description: >-
                          This hall's FoundationDBCluster. Its status, ConfigMap and pods are covered
                          without being listed.
                        maxLength: 253
                        nullable: true
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                      secretName:
                        description: |-
                          A Secret in this namespace with a certificate, its key and its authority, under any names, and
                          optionally verify-peers and tls-password. Without it the chart's foundationdb.tls applies.
                        maxLength: 253
                        nullable: true
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                      seeds:
                        description: >-
                          More connection strings to reach the database by. They may be old, and are
                          never written anywhere.
                        items:
                          maxLength: 8192
                          type: string
                        maxItems: 8
                        type: array
                        x-kubernetes-validations:
                        - message: "a seed must be a connection string: description:ID@host:port,..."
                          rule: self.all(s, s.matches('^[^@]*:[^@]*@[^@]+:[0-9][^@]*$'))
                    type: object
                    x-kubernetes-validations:
                    - message: foundationDB needs a cluster or at least one seed
                      rule: has(self.cluster) || (has(self.seeds) && size(self.seeds) > 0)
                type: object
                x-kubernetes-validations:
                - message: source needs exactly one of foundationDB and etcd
                  rule: has(self.foundationDB) != has(self.etcd)
              subscribers:
                description: |-
                  Keep the ConfigMaps that are labelled hallsync.dev/subscribe: <database>, and that consent.
                  Without this field nothing subscribes.
                nullable: true
                properties:
                  namespaceSelector:
                    description: The namespaces that may learn the string, by their labels. {} is all of them.
                    properties:
                      matchExpressions:
                        description: Requirements that must all hold.
                        items:
                          properties:
                            key:
                              description: The label's key.
                              type: string
                            operator:
                              description: How the label relates to the values.
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              type: string
                            values:
                              description: The values, for In and NotIn.
                              items:
                                type: string
                              maxItems: 64
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                          x-kubernetes-validations:
                          - message: In and NotIn need values; Exists and DoesNotExist take none
                            rule: >-
                              (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) >
                              0)
                        maxItems: 16
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: Labels that must all be present with these values.
                        maxProperties: 32
                        type: object
                    type: object
                required:
                - namespaceSelector
                type: object
              targets:
                description: Applications' copies to keep right, beside those of the FoundationDBCluster.
                items:
                  properties:
                    adopt:
                      description: |-
                        Overwrite a Foreign value: one that shows no evidence of being this database's. It must be a
                        single line, or one string or list in a longer file. A ConfigMap keeps it in hallsync.dev/adopted.
                      type: boolean
                    configMap:
                      description: >-
                        A ConfigMap. A missing one is created, in this namespace only; a deleted one
                        after 30 seconds.
                      nullable: true
                      properties:
                        key:
                          description: The key that holds the copy. No other key is touched.
                          maxLength: 253
                          nullable: true
                          pattern: ^[-._a-zA-Z0-9]+$
                          type: string
                        name:
                          description: The object's name.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                          type: string
                        namespace:
                          description: |-
                            Another namespace. The object there must exist and carry the annotation
                            hallsync.dev/allow-from: <this namespace>.
                          maxLength: 63
                          nullable: true
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                      required:
                      - name
                      type: object
                    format:
                      description: How a copy spells the way to the database.
                      enum:
                      - ClusterFile
                      - Endpoints
                      - InitialCluster
                      - MemberMap
                      nullable: true
                      type: string
                    secret:
                      description: "A Secret. It must exist and carry the annotation hallsync.dev/allow-from: <this namespace>."
                      nullable: true
                      properties:
                        key:
                          description: The key that holds the copy. No other key is touched.
                          maxLength: 253
                          nullable: true
                          pattern: ^[-._a-zA-Z0-9]+$
                          type: string
                        name:
                          description: The object's name.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                          type: string
                        namespace:
                          description: |-
                            Another namespace. The object there must exist and carry the annotation
                            hallsync.dev/allow-from: <this namespace>.
                          maxLength: 63
                          nullable: true
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                      required:
                      - name
                      type: object
                    separator:
                      description: |-
                        What to put between an etcd list's entries where the value does not show it, as when it is
                        empty or one address in XML. For a list of `<url>` elements it is `</url><url>`.
                      maxLength: 64
                      minLength: 1
                      nullable: true
                      type: string
                  type: object
                  x-kubernetes-validations:
                  - message: a target needs exactly one of configMap and secret
                    rule: has(self.configMap) != has(self.secret)
                  - message: >-
                      a target needs a key, except MemberMap, which fills a whole configMap and takes
                      none
                    rule: "has(self.format) && self.format == 'MemberMap' ? has(self.configMap) && !has(self.configMap.key) : (!has(self.configMap) || has(self.configMap.key)) && (!has(self.secret) || has(self.secret.key))"
                maxItems: 64
                type: array
            required:
            - database
            - hall
            - source
            type: object
            x-kubernetes-validations:
            - message: "a target's format must suit the source: ClusterFile for foundationDB; Endpoints, InitialCluster or MemberMap for etcd"
              rule: "!has(self.targets) || self.targets.all(t, !has(t.format) || (t.format == 'ClusterFile') == has(self.source.foundationDB))"
          status:
            description: What the database last said, and who disagrees.
            nullable: true
            properties:
              certificateExpiresAt:
                description: When the certificate that this hall presents to the database expires.
                format: date-time
                nullable: true
                type: string
              clients:
                description: >-
                  The pods that use any copy, in any way, apart from the database's own. They
                  never change Ready.
                nullable: true
                properties:
                  atRisk:
                    default: 0
                    description: >-
                      Pods whose string has lost that majority, or that the database names as stale
                      clients.
                    format: int32
                    type: integer
                  behind:
                    default: 0
                    description: Pods that hold an old string, most of whose addresses are still the database's.
                    format: int32
                    type: integer
                  current:
                    default: 0
                    description: Pods that hold the database's string.
                    format: int32
                    type: integer
                  unknown:
                    default: 0
                    description: >-
                      Pods whose string cannot be told, such as those that mount a copy and have no
                      monitor.
                    format: int32
                    type: integer
                  workloads:
                    description: >-
                      The first 20 workloads with pods that hold an old string, or that may. Those at
                      risk come first.
                    items:
                      properties:
                        atRisk:
                          default: 0
                          description: Its pods that are at risk.
                          format: int32
                          type: integer
                        behind:
                          default: 0
                          description: Its pods that are behind.
                          format: int32
                          type: integer
                        command:
                          default: ""
                          description: The command that mends them, once the copy is right.
                          type: string
                        copy:
                          default: ""
                          description: The copy that its pods took, as in status.targets.
                          type: string
                        name:
                          default: ""
                          description: The workload, as namespace/Kind/name. A pod with no owner is namespace/Pod/name.
                          type: string
                        pods:
                          default: []
                          description: The first three of all those.
                          items:
                            type: string
                          type: array
                        restart:
                          description: "If its pods have the label hallsync.dev/restart: what hallsync is doing, or why it is not."
                          nullable: true
                          type: string
                        takenBy:
                          default: Volume
                          description: How they took it.
                          enum:
                          - InitContainer
                          - Volume
                          - Environment
                          - SubPath
                          type: string
                        unknown:
                          default: 0
                          description: >-
                            Its pods that started before the copy was last written, and may or may not hold
                            an old string.
                          format: int32
                          type: integer
                      type: object
                    type: array
                type: object
              conditions:
                description: |-
                  Ready is the verdict. Reconciling and Stalled are each present only while they are True, and
                  SubscribersReady where subscribers are admitted.
                items:
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      nullable: true
                      type: string
                    message:
                      default: ""
                      description: Why, in full. It ends in the next step.
                      type: string
                    observedGeneration:
                      description: The metadata.generation that this condition describes.
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      default: ""
                      description: Why, in one word.
                      type: string
                    status:
                      description: True, False or Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: Ready, Reconciling, Stalled or SubscribersReady.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
              connectionString:
                description: The connection string, as the database last reported it.
                nullable: true
                type: string
              coordinators:
                description: Which of this hall's pods is each coordinator, for `hallsync recover`.
                items:
                  properties:
                    address:
                      description: The coordinator, as the connection string spells it.
                      type: string
                    pod:
                      description: The pod that had that address while the database answered.
                      type: string
                  required:
                  - address
                  - pod
                  type: object
                type: array
              descriptions:
                description: >-
                  The descriptions that have led to this database. A listed target with another
                  is Foreign.
                items:
                  type: string
                type: array
              diagnosis:
                description: "While nothing answers: the cause, as far as it can be told."
                nullable: true
                type: string
              evidence:
                description: >-
                  What the database has been known by. A copy that has none of this is Foreign,
                  unless it is kept.
                nullable: true
                properties:
                  addresses:
                    description: >-
                      FoundationDB's present and former coordinators, or the client URLs of those
                      members.
                    items:
                      type: string
                    type: array
                  ids:
                    description: >-
                      FoundationDB's last generation IDs, or the IDs of etcd's present and former
                      members.
                    items:
                      type: string
                    type: array
                  peerURLs:
                    description: The peer URLs of those members.
                    items:
                      type: string
                    type: array
                type: object
              failedWays:
                description: "While nothing answers: each way in, and why it failed."
                items:
                  properties:
                    error:
                      description: Why it gave no answer.
                      type: string
                    way:
                      description: Where the string came from.
                      type: string
                  required:
                  - error
                  - way
                  type: object
                type: array
              formerEndpoints:
                description: Client URLs that etcd's members once had.
                items:
                  type: string
                type: array
              generationID:
                description: The generation ID of that string.
                nullable: true
                type: string
              halls:
                description: The other halls of this database.
                items:
                  properties:
                    diagnosis:
                      description: Why the database gives it no answer, if it is in another cluster.
                      nullable: true
                      type: string
                    generationID:
                      description: The generation ID that it last verified.
                      nullable: true
                      type: string
                    hall:
                      description: The hall's name.
                      type: string
                    object:
                      description: >-
                        Its ConnectionSync, as namespace/name, after the peer's name if it is in
                        another cluster.
                      type: string
                    podsAtRisk:
                      description: Its pods that are at risk, if it has any and is in another cluster.
                      format: int32
                      nullable: true
                      type: integer
                    problem:
                      description: What is wrong with it, if it is in another cluster.
                      nullable: true
                      type: string
                    ready:
                      description: Its Ready condition; Unknown once that has expired.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    reason:
                      description: The reason for that. PeerUnreadable means that its cluster cannot be read.
                      type: string
                    subscribersBehind:
                      description: Its subscribers that are not current, if it has any and is in another cluster.
                      format: int32
                      nullable: true
                      type: integer
                    warning:
                      description: Its first warning, if it is in another cluster.
                      nullable: true
                      type: string
                  required:
                  - hall
                  - object
                  - ready
                  - reason
                  type: object
                type: array
              history:
                description: The last generations, newest first.
                items:
                  properties:
                    addresses:
                      description: Its coordinators, or the client URLs of its members.
                      items:
                        type: string
                      type: array
                    convergedIn:
                      description: How long it took from then until every copy in this hall held it.
                      nullable: true
                      type: string
                    generationID:
                      description: The generation.
                      type: string
                    observedAt:
                      description: When the database first reported it to this hall.
                      format: date-time
                      type: string
                    reachedPodsIn:
                      description: How long it took from then until the last pod with a monitor reported it.
                      nullable: true
                      type: string
                    recovery:
                      description: >-
                        A person's recovery led to it, so clients that were connected could not follow
                        by themselves.
                      type: boolean
                    staleCopies:
                      description: The first eight copies that were found behind it.
                      items:
                        properties:
                          held:
                            description: The generation ID that it held, where that can be told.
                            nullable: true
                            type: string
                          mendedAt:
                            description: When it came to hold this generation.
                            format: date-time
                            nullable: true
                            type: string
                          name:
                            description: The copy, as in status.targets.
                            type: string
                          since:
                            description: When the hall found it stale.
                            format: date-time
                            nullable: true
                            type: string
                          writtenBy:
                            description: The field manager that wrote that.
                            nullable: true
                            type: string
                        required:
                        - name
                        type: object
                      type: array
                    stranded:
                      description: The operator's own string no longer led to the database.
                      type: boolean
                  required:
                  - generationID
                  - observedAt
                  type: object
                type: array
              identity:
                description: >-
                  The database's cluster ID, pinned at its first answer. On FoundationDB 7.1 it
                  is the description.
                nullable: true
                type: string
              incidents:
                description: The last outages, contests and holds, newest first.
                items:
                  properties:
                    problem:
                      description: What was wrong.
                      type: string
                    reason:
                      description: Ready's reason meanwhile, or Expired if no controller reported.
                      type: string
                    since:
                      description: When it began.
                      format: date-time
                      type: string
                    until:
                      description: When it ended.
                      format: date-time
                      nullable: true
                      type: string
                  required:
                  - problem
                  - reason
                  - since
                  type: object
                type: array
              interventions:
                description: The last pauses, resumptions and accepted identities, newest first.
                items:
                  properties:
                    at:
                      description: When the hall acted on it.
                      format: date-time
                      type: string
                    detail:
                      description: The reason, or the identity.
                      type: string
                    kind:
                      description: Paused, Resumed or Accepted.
                      type: string
                  required:
                  - at
                  - kind
                  type: object
                type: array
              members:
                description: etcd's members and their health.
                items:
                  properties:
                    id:
                      default: ""
                      description: The member's ID, in hexadecimal.
                      type: string
                    learner:
                      default: false
                      description: Whether it is a learner.
                      type: boolean
                    live:
                      default: false
                      description: Whether it serves a local read.
                      type: boolean
                    message:
                      description: What is wrong with it.
                      nullable: true
                      type: string
                    name:
                      default: ""
                      description: Its name, which need not be unique.
                      type: string
                    ready:
                      default: false
                      description: Whether it serves a read that needs quorum.
                      type: boolean
                    unknown:
                      description: >-
                        TLS to it fails, so nothing is known of its health, and live and ready are
                        false.
                      type: boolean
                    url:
                      description: Its first client URL.
                      type: string
                    viewDiffers:
                      default: false
                      description: Whether its own view of the membership differs from the cluster's.
                      type: boolean
                  type: object
                type: array
              mode:
                description: Repair, Observe or Paused.
                nullable: true
                type: string
              nextStep:
                description: "While Ready is not True: its message, split into the problem, the advice and the command."
                nullable: true
                properties:
                  advice:
                    description: What to do about it.
                    type: string
                  command:
                    description: The command for that.
                    type: string
                  problem:
                    description: What is wrong.
                    type: string
                required:
                - advice
                - command
                - problem
                type: object
              observedAcceptance:
                description: |-
                  While a copy leads to a second database: spec.identity and hallsync.dev/accepted, joined by a
                  slash, as they stood when the hall was held. A change of either is a person's decision.
                nullable: true
                type: string
              observedGeneration:
                description: The metadata.generation that this status describes.
                format: int64
                nullable: true
                type: integer
              observedVerify:
                description: >-
                  The annotation hallsync.dev/verify as it stood before the database was last
                  asked.
                nullable: true
                type: string
              otherIdentity:
                description: >-
                  The ID of another database that has answered, and that spec.identity could
                  accept.
                nullable: true
                type: string
              paused:
                description: Set once the hall has acknowledged hallsync.dev/paused.
                nullable: true
                properties:
                  reason:
                    description: The annotation's value.
                    type: string
                  since:
                    description: When the hall acknowledged it.
                    format: date-time
                    type: string
                required:
                - since
                type: object
              peers:
                description: The other Kubernetes clusters whose halls the controller reads.
                items:
                  properties:
                    name:
                      default: ""
                      description: The name of its kubeconfig.
                      type: string
                    problem:
                      description: Why they cannot.
                      nullable: true
                      type: string
                    tokenExpiresAt:
                      description: When the token in its kubeconfig expires.
                      format: date-time
                      nullable: true
                      type: string
                    up:
                      default: false
                      description: Whether its ConnectionSyncs can be read.
                      type: boolean
                  type: object
                type: array
              pods:
                description: >-
                  What the monitors report, in the database's pods and in those that spec.pods
                  selects.
                nullable: true
                properties:
                  inSync:
                    default: 0
                    description: Pods that report the database's string.
                    format: int32
                    type: integer
                  lagging:
                    default: 0
                    description: Pods that are behind, and still within spec.podGracePeriod.
                    format: int32
                    type: integer
                  neverRefresh:
                    description: >-
                      The first ten pods that take a copy by subPath or environment variable, which
                      never refresh.
                    items:
                      properties:
                        generationID:
                          description: The generation ID that it reports.
                          nullable: true
                          type: string
                        message:
                          description: The cause and the cure, as far as they can be told.
                          type: string
                        name:
                          description: The pod, as namespace/name.
                          type: string
                        since:
                          description: Since when it has been behind.
                          format: date-time
                          nullable: true
                          type: string
                      required:
                      - message
                      - name
                      type: object
                    type: array
                  notMonitored:
                    default: 0
                    description: "Pods with no monitor: nothing is known of their files."
                    format: int32
                    type: integer
                  stale:
                    default: 0
                    description: Pods that have been behind for longer.
                    format: int32
                    type: integer
                  stalePods:
                    description: The first ten stale pods.
                    items:
                      properties:
                        generationID:
                          description: The generation ID that it reports.
                          nullable: true
                          type: string
                        message:
                          description: The cause and the cure, as far as they can be told.
                          type: string
                        name:
                          description: The pod, as namespace/name.
                          type: string
                        since:
                          description: Since when it has been behind.
                          format: date-time
                          nullable: true
                          type: string
                      required:
                      - message
                      - name
                      type: object
                    type: array
                  total:
                    default: 0
                    description: Selected pods, apart from those that have finished or are being deleted.
                    format: int32
                    type: integer
                type: object
              podsUncounted:
                description: Some pods cannot be listed, so the counts may be short. A warning says why.
                type: boolean
              reachedVia:
                description: The way in that led to this string.
                nullable: true
                type: string
              reachedWith:
                description: The program or library that read it from the database.
                nullable: true
                type: string
              seedConnectionString:
                description: >-
                  The FoundationDBCluster's seedConnectionString. An old one is normal, and is
                  not drift.
                nullable: true
                type: string
              staleClients:
                description: Clients whose cluster file FoundationDB itself reports as wrong.
                nullable: true
                properties:
                  clients:
                    description: The first ten.
                    items:
                      properties:
                        address:
                          description: The address that the database sees.
                          type: string
                        owner:
                          description: What owns that pod, as kind/name.
                          nullable: true
                          type: string
                        pod:
                          description: The pod with that IP, as namespace/name, where rights allow.
                          nullable: true
                          type: string
                      required:
                      - address
                      type: object
                    type: array
                  count:
                    description: How many there are, in the whole database.
                    format: int32
                    type: integer
                required:
                - count
                type: object
              subscribers:
                description: The ConfigMaps that subscribe. They never change Ready.
                nullable: true
                properties:
                  behind:
                    default: []
                    description: The first ten that do not.
                    items:
                      properties:
                        extra:
                          description: The coordinators or members that it should not have.
                          items:
                            type: string
                          type: array
                        generationID:
                          description: The generation ID that it holds.
                          nullable: true
                          type: string
                        kept:
                          description: >-
                            It has held this database's string, so an ancient value in it is drift, and not
                            Foreign.
                          type: boolean
                        leadsTo:
                          description: >-
                            The second database that its string leads to. While that stands, the copy is
                            not overwritten.
                          nullable: true
                          properties:
                            clone:
                              description: >-
                                It has the ID of the database that the hall then belonged to, and another
                                answer.
                              type: boolean
                            identity:
                              description: Its cluster ID.
                              type: string
                          required:
                          - identity
                          type: object
                        message:
                          description: More about the state.
                          nullable: true
                          type: string
                        missing:
                          description: The coordinators or members that it lacks.
                          items:
                            type: string
                          type: array
                        name:
                          description: >-
                            The copy, as kind/name:key. A copy in another namespace is
                            kind/namespace/name:key.
                          type: string
                        own:
                          description: "The database's own servers read it: it is an operator's, or etcd's initial-cluster list."
                          type: boolean
                        pods:
                          description: The pods that mount it, if any do.
                          nullable: true
                          properties:
                            behind:
                              default: 0
                              description: Those that report anything else.
                              format: int32
                              type: integer
                            current:
                              default: 0
                              description: Those that report the database's string.
                              format: int32
                              type: integer
                            mounting:
                              default: 0
                              description: Pods that mount it by a volume or a projected volume, selected or not.
                              format: int32
                              type: integer
                            unknown:
                              default: 0
                              description: Those with no monitor, or all of them while the database does not answer.
                              format: int32
                              type: integer
                          type: object
                        retryAt:
                          description: "While it is Contested: when the next repair will be tried."
                          format: date-time
                          nullable: true
                          type: string
                        since:
                          description: >-
                            Since when it has been in this state. For a Contested copy, since the first
                            revert.
                          format: date-time
                          nullable: true
                          type: string
                        state:
                          description: How it stands against the database.
                          enum:
                          - InSync
                          - Stale
                          - Missing
                          - Foreign
                          - Contested
                          - OtherDatabase
                          - Immutable
                          - Forbidden
                          - NoConsent
                          - Refused
                          - Unknown
                          type: string
                      required:
                      - name
                      - state
                      type: object
                    type: array
                  inSync:
                    default: 0
                    description: Those that hold the database's string.
                    format: int32
                    type: integer
                  pods:
                    description: The pods that mount any of them, if any do.
                    nullable: true
                    properties:
                      behind:
                        default: 0
                        description: Those that report anything else.
                        format: int32
                        type: integer
                      current:
                        default: 0
                        description: Those that report the database's string.
                        format: int32
                        type: integer
                      mounting:
                        default: 0
                        description: Pods that mount it by a volume or a projected volume, selected or not.
                        format: int32
                        type: integer
                      unknown:
                        default: 0
                        description: Those with no monitor, or all of them while the database does not answer.
                        format: int32
                        type: integer
                    type: object
                  total:
                    default: 0
                    description: Labelled ConfigMaps in admitted namespaces that have consented to this hall.
                    format: int32
                    type: integer
                type: object
              targets:
                description: Each copy in this hall.
                items:
                  properties:
                    extra:
                      description: The coordinators or members that it should not have.
                      items:
                        type: string
                      type: array
                    generationID:
                      description: The generation ID that it holds.
                      nullable: true
                      type: string
                    kept:
                      description: >-
                        It has held this database's string, so an ancient value in it is drift, and not
                        Foreign.
                      type: boolean
                    leadsTo:
                      description: >-
                        The second database that its string leads to. While that stands, the copy is
                        not overwritten.
                      nullable: true
                      properties:
                        clone:
                          description: >-
                            It has the ID of the database that the hall then belonged to, and another
                            answer.
                          type: boolean
                        identity:
                          description: Its cluster ID.
                          type: string
                      required:
                      - identity
                      type: object
                    message:
                      description: More about the state.
                      nullable: true
                      type: string
                    missing:
                      description: The coordinators or members that it lacks.
                      items:
                        type: string
                      type: array
                    name:
                      description: >-
                        The copy, as kind/name:key. A copy in another namespace is
                        kind/namespace/name:key.
                      type: string
                    own:
                      description: "The database's own servers read it: it is an operator's, or etcd's initial-cluster list."
                      type: boolean
                    pods:
                      description: The pods that mount it, if any do.
                      nullable: true
                      properties:
                        behind:
                          default: 0
                          description: Those that report anything else.
                          format: int32
                          type: integer
                        current:
                          default: 0
                          description: Those that report the database's string.
                          format: int32
                          type: integer
                        mounting:
                          default: 0
                          description: Pods that mount it by a volume or a projected volume, selected or not.
                          format: int32
                          type: integer
                        unknown:
                          default: 0
                          description: Those with no monitor, or all of them while the database does not answer.
                          format: int32
                          type: integer
                      type: object
                    retryAt:
                      description: "While it is Contested: when the next repair will be tried."
                      format: date-time
                      nullable: true
                      type: string
                    since:
                      description: >-
                        Since when it has been in this state. For a Contested copy, since the first
                        revert.
                      format: date-time
                      nullable: true
                      type: string
                    state:
                      description: How it stands against the database.
                      enum:
                      - InSync
                      - Stale
                      - Missing
                      - Foreign
                      - Contested
                      - OtherDatabase
                      - Immutable
                      - Forbidden
                      - NoConsent
                      - Refused
                      - Unknown
                      type: string
                  required:
                  - name
                  - state
                  type: object
                type: array
              validUntil:
                description: "When the verdict expires. After this, read it as Unknown: the controller is not running."
                format: date-time
                nullable: true
                type: string
              verifiedAt:
                description: >-
                  When the database last answered. While nothing changes, this is written once a
                  minute.
                format: date-time
                nullable: true
                type: string
              warnings:
                description: Things to know that do not change the verdict.
                items:
                  type: string
                type: array
            type: object
        required:
        - spec
        title: ConnectionSync
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: "hallsync-az1"
  namespace: "fdb"
  labels:
    app.kubernetes.io/name: hallsync
    app.kubernetes.io/instance: "hallsync"
    app.kubernetes.io/version: "0.2.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: hallsync
      app.kubernetes.io/instance: "hallsync"
      hallsync.dev/hall: "az1"
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: "hallsync-az2"
  namespace: "fdb"
  labels:
    app.kubernetes.io/name: hallsync
    app.kubernetes.io/instance: "hallsync"
    app.kubernetes.io/version: "0.2.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: hallsync
      app.kubernetes.io/instance: "hallsync"
      hallsync.dev/hall: "az2"
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: "hallsync-az3"
  namespace: "fdb"
  labels:
    app.kubernetes.io/name: hallsync
    app.kubernetes.io/instance: "hallsync"
    app.kubernetes.io/version: "0.2.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: hallsync
      app.kubernetes.io/instance: "hallsync"
      hallsync.dev/hall: "az3"
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: "hallsync-default"
  namespace: "fdb"
  labels:
    app.kubernetes.io/name: hallsync
    app.kubernetes.io/instance: "hallsync"
    app.kubernetes.io/version: "0.2.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: hallsync
      app.kubernetes.io/instance: "hallsync"
      hallsync.dev/hall: "default"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "hallsync-az1"
  namespace: "fdb"
  labels:
    app.kubernetes.io/name: hallsync
    app.kubernetes.io/instance: "hallsync"
    app.kubernetes.io/version: "0.2.0"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "hallsync-az2"
  namespace: "fdb"
  labels:
    app.kubernetes.io/name: hallsync
    app.kubernetes.io/instance: "hallsync"
    app.kubernetes.io/version: "0.2.0"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "hallsync-az3"
  namespace: "fdb"
  labels:
    app.kubernetes.io/name: hallsync
    app.kubernetes.io/instance: "hallsync"
    app.kubernetes.io/version: "0.2.0"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "hallsync-default"
  namespace: "fdb"
  labels:
    app.kubernetes.io/name: hallsync
    app.kubernetes.io/instance: "hallsync"
    app.kubernetes.io/version: "0.2.0"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "hallsync-az1"
  namespace: "fdb"
  labels:
    app.kubernetes.io/name: hallsync
    app.kubernetes.io/instance: "hallsync"
    app.kubernetes.io/version: "0.2.0"
rules:
  - apiGroups: [hallsync.dev]
    resources: [connectionsyncs]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [hallsync.dev]
    resources: [connectionsyncs/status]
    verbs: [patch]
  - apiGroups: [apps.foundationdb.org]
    resources: [foundationdbclusters]
    verbs: [get, list, watch]
  - apiGroups: [apps.foundationdb.org]
    resources: [foundationdbclusters/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: ["hallsync-az1"]
    verbs: [get, list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "hallsync-az2"
  namespace: "fdb"
  labels:
    app.kubernetes.io/name: hallsync
    app.kubernetes.io/instance: "hallsync"
    app.kubernetes.io/version: "0.2.0"
rules:
  - apiGroups: [hallsync.dev]
    resources: [connectionsyncs]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [hallsync.dev]
    resources: [connectionsyncs/status]
    verbs: [patch]
  - apiGroups: [apps.foundationdb.org]
    resources: [foundationdbclusters]
    verbs: [get, list, watch]
  - apiGroups: [apps.foundationdb.org]
    resources: [foundationdbclusters/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: ["hallsync-az2"]
    verbs: [get, list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "hallsync-az3"
  namespace: "fdb"
  labels:
    app.kubernetes.io/name: hallsync
    app.kubernetes.io/instance: "hallsync"
    app.kubernetes.io/version: "0.2.0"
rules:
  - apiGroups: [hallsync.dev]
    resources: [connectionsyncs]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [hallsync.dev]
    resources: [connectionsyncs/status]
    verbs: [patch]
  - apiGroups: [apps.foundationdb.org]
    resources: [foundationdbclusters]
    verbs: [get, list, watch]
  - apiGroups: [apps.foundationdb.org]
    resources: [foundationdbclusters/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: ["hallsync-az3"]
    verbs: [get, list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "hallsync-default"
  namespace: "fdb"
  labels:
    app.kubernetes.io/name: hallsync
    app.kubernetes.io/instance: "hallsync"
    app.kubernetes.io/version: "0.2.0"
rules:
  - apiGroups: [hallsync.dev]
    resources: [connectionsyncs]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [hallsync.dev]
    resources: [connectionsyncs/status]
    verbs: [patch]
  - apiGroups: [apps.foundationdb.org]
    resources: [foundationdbclusters]
    verbs: [get, list, watch]
  - apiGroups: [apps.foundationdb.org]
    resources: [foundationdbclusters/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: ["hallsync-default"]
    verbs: [get, list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "hallsync-az1"
  namespace: "fdb"
  labels:
    app.kubernetes.io/name: hallsync
    app.kubernetes.io/instance: "hallsync"
    app.kubernetes.io/version: "0.2.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "hallsync-az1"
subjects:
  - kind: ServiceAccount
    name: "hallsync-az1"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "hallsync-az2"
  namespace: "fdb"
  labels:
    app.kubernetes.io/name: hallsync
    app.kubernetes.io/instance: "hallsync"
    app.kubernetes.io/version: "0.2.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "hallsync-az2"
subjects:
  - kind: ServiceAccount
    name: "hallsync-az2"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "hallsync-az3"
  namespace: "fdb"
  labels:
    app.kubernetes.io/name: hallsync
    app.kubernetes.io/instance: "hallsync"
    app.kubernetes.io/version: "0.2.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "hallsync-az3"
subjects:
  - kind: ServiceAccount
    name: "hallsync-az3"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "hallsync-default"
  namespace: "fdb"
  labels:
    app.kubernetes.io/name: hallsync
    app.kubernetes.io/instance: "hallsync"
    app.kubernetes.io/version: "0.2.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "hallsync-default"
subjects:
  - kind: ServiceAccount
    name: "hallsync-default"
---
apiVersion: v1
kind: Service
metadata:
  name: "hallsync"
  namespace: "fdb"
  labels:
    app.kubernetes.io/name: hallsync
    app.kubernetes.io/instance: "hallsync"
    app.kubernetes.io/version: "0.2.0"
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: hallsync
    app.kubernetes.io/instance: "hallsync"
  ports:
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "hallsync-az1"
  namespace: "fdb"
  labels:
    app.kubernetes.io/name: hallsync
    app.kubernetes.io/instance: "hallsync"
    app.kubernetes.io/version: "0.2.0"
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: hallsync
      app.kubernetes.io/instance: "hallsync"
      hallsync.dev/hall: "az1"
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: hallsync
        app.kubernetes.io/name: hallsync
        hallsync.dev/hall: az1
    spec:
      serviceAccountName: "hallsync-az1"
      # A Service's variables could be taken for HALLSYNC_* flags.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 10
      nodeSelector:
        topology.kubernetes.io/zone: us-east-1a
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: "kubernetes.io/hostname"
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: hallsync
                    app.kubernetes.io/instance: "hallsync"
                    hallsync.dev/hall: "az1"
      securityContext:
        fsGroup: 4059
        runAsGroup: 4059
        runAsNonRoot: true
        runAsUser: 4059
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        - name: foundationdb-7-3
          image: "foundationdb/fdb-kubernetes-monitor:7.3.69"
          args:
            - --mode=init
            - --copy-binary=fdbcli
            - --copy-library=7.3
            - --output-dir=/var/output-files
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 50m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: fdb-binaries, mountPath: /var/output-files}
        - name: foundationdb-7-4
          image: "foundationdb/fdb-kubernetes-monitor:7.4.5"
          args:
            - --mode=init
            - --copy-binary=fdbcli
            - --copy-library=7.4
            - --output-dir=/var/output-files
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 50m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: fdb-binaries, mountPath: /var/output-files}
      containers:
        - name: controller
          image: "hallsync:0.2.0"
          imagePullPolicy: IfNotPresent
          args:
            - controller
            - --hall=az1
            - --namespace=$(POD_NAMESPACE)
            - --peer-directory=/etc/hallsync/linked
            - --discover
            - --discover-mode=Observe
            - --refresh-mounts=true
            - --leader-elect
            - --lease-name=hallsync-az1
            - --lease-namespace=$(POD_NAMESPACE)
            - --lease-duration=15s
            - --listen=0.0.0.0:8080
            - "--log=warn,kube=off,hallsync=info"
            - --log-format=json
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            - {name: FDB_BINARY_DIR, value: /usr/bin/fdb}
            - {name: FDB_NETWORK_OPTION_EXTERNAL_CLIENT_DIRECTORY, value: /usr/bin/fdb}
          ports:
            - {name: http, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /livez, port: http}
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 50m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: fdb-binaries, mountPath: /usr/bin/fdb, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            - {name: linked, mountPath: /etc/hallsync/linked, readOnly: true}
      volumes:
        - name: fdb-binaries
          emptyDir: {}
        # In memory, because a probe's directory may hold a private key.
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 64Mi}
        # `hallsync link` makes it. Until then the directory is empty.
        - name: linked
          secret: {secretName: hallsync-peers, optional: true}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "hallsync-az2"
  namespace: "fdb"
  labels:
    app.kubernetes.io/name: hallsync
    app.kubernetes.io/instance: "hallsync"
    app.kubernetes.io/version: "0.2.0"
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: hallsync
      app.kubernetes.io/instance: "hallsync"
      hallsync.dev/hall: "az2"
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: hallsync
        app.kubernetes.io/name: hallsync
        hallsync.dev/hall: az2
    spec:
      serviceAccountName: "hallsync-az2"
      # A Service's variables could be taken for HALLSYNC_* flags.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 10
      nodeSelector:
        topology.kubernetes.io/zone: us-east-1b
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: "kubernetes.io/hostname"
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: hallsync
                    app.kubernetes.io/instance: "hallsync"
                    hallsync.dev/hall: "az2"
      securityContext:
        fsGroup: 4059
        runAsGroup: 4059
        runAsNonRoot: true
        runAsUser: 4059
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        - name: foundationdb-7-3
          image: "foundationdb/fdb-kubernetes-monitor:7.3.69"
          args:
            - --mode=init
            - --copy-binary=fdbcli
            - --copy-library=7.3
            - --output-dir=/var/output-files
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 50m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: fdb-binaries, mountPath: /var/output-files}
        - name: foundationdb-7-4
          image: "foundationdb/fdb-kubernetes-monitor:7.4.5"
          args:
            - --mode=init
            - --copy-binary=fdbcli
            - --copy-library=7.4
            - --output-dir=/var/output-files
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 50m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: fdb-binaries, mountPath: /var/output-files}
      containers:
        - name: controller
          image: "hallsync:0.2.0"
          imagePullPolicy: IfNotPresent
          args:
            - controller
            - --hall=az2
            - --namespace=$(POD_NAMESPACE)
            - --peer-directory=/etc/hallsync/linked
            - --discover
            - --discover-mode=Observe
            - --refresh-mounts=true
            - --leader-elect
            - --lease-name=hallsync-az2
            - --lease-namespace=$(POD_NAMESPACE)
            - --lease-duration=15s
            - --listen=0.0.0.0:8080
            - "--log=warn,kube=off,hallsync=info"
            - --log-format=json
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            - {name: FDB_BINARY_DIR, value: /usr/bin/fdb}
            - {name: FDB_NETWORK_OPTION_EXTERNAL_CLIENT_DIRECTORY, value: /usr/bin/fdb}
          ports:
            - {name: http, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /livez, port: http}
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 50m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: fdb-binaries, mountPath: /usr/bin/fdb, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            - {name: linked, mountPath: /etc/hallsync/linked, readOnly: true}
      volumes:
        - name: fdb-binaries
          emptyDir: {}
        # In memory, because a probe's directory may hold a private key.
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 64Mi}
        # `hallsync link` makes it. Until then the directory is empty.
        - name: linked
          secret: {secretName: hallsync-peers, optional: true}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "hallsync-az3"
  namespace: "fdb"
  labels:
    app.kubernetes.io/name: hallsync
    app.kubernetes.io/instance: "hallsync"
    app.kubernetes.io/version: "0.2.0"
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: hallsync
      app.kubernetes.io/instance: "hallsync"
      hallsync.dev/hall: "az3"
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: hallsync
        app.kubernetes.io/name: hallsync
        hallsync.dev/hall: az3
    spec:
      serviceAccountName: "hallsync-az3"
      # A Service's variables could be taken for HALLSYNC_* flags.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 10
      nodeSelector:
        topology.kubernetes.io/zone: us-east-1c
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: "kubernetes.io/hostname"
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: hallsync
                    app.kubernetes.io/instance: "hallsync"
                    hallsync.dev/hall: "az3"
      securityContext:
        fsGroup: 4059
        runAsGroup: 4059
        runAsNonRoot: true
        runAsUser: 4059
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        - name: foundationdb-7-3
          image: "foundationdb/fdb-kubernetes-monitor:7.3.69"
          args:
            - --mode=init
            - --copy-binary=fdbcli
            - --copy-library=7.3
            - --output-dir=/var/output-files
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 50m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: fdb-binaries, mountPath: /var/output-files}
        - name: foundationdb-7-4
          image: "foundationdb/fdb-kubernetes-monitor:7.4.5"
          args:
            - --mode=init
            - --copy-binary=fdbcli
            - --copy-library=7.4
            - --output-dir=/var/output-files
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 50m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: fdb-binaries, mountPath: /var/output-files}
      containers:
        - name: controller
          image: "hallsync:0.2.0"
          imagePullPolicy: IfNotPresent
          args:
            - controller
            - --hall=az3
            - --namespace=$(POD_NAMESPACE)
            - --peer-directory=/etc/hallsync/linked
            - --discover
            - --discover-mode=Observe
            - --refresh-mounts=true
            - --leader-elect
            - --lease-name=hallsync-az3
            - --lease-namespace=$(POD_NAMESPACE)
            - --lease-duration=15s
            - --listen=0.0.0.0:8080
            - "--log=warn,kube=off,hallsync=info"
            - --log-format=json
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            - {name: FDB_BINARY_DIR, value: /usr/bin/fdb}
            - {name: FDB_NETWORK_OPTION_EXTERNAL_CLIENT_DIRECTORY, value: /usr/bin/fdb}
          ports:
            - {name: http, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /livez, port: http}
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 50m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: fdb-binaries, mountPath: /usr/bin/fdb, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            - {name: linked, mountPath: /etc/hallsync/linked, readOnly: true}
      volumes:
        - name: fdb-binaries
          emptyDir: {}
        # In memory, because a probe's directory may hold a private key.
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 64Mi}
        # `hallsync link` makes it. Until then the directory is empty.
        - name: linked
          secret: {secretName: hallsync-peers, optional: true}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "hallsync-default"
  namespace: "fdb"
  labels:
    app.kubernetes.io/name: hallsync
    app.kubernetes.io/instance: "hallsync"
    app.kubernetes.io/version: "0.2.0"
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: hallsync
      app.kubernetes.io/instance: "hallsync"
      hallsync.dev/hall: "default"
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: hallsync
        app.kubernetes.io/name: hallsync
        hallsync.dev/hall: default
    spec:
      serviceAccountName: "hallsync-default"
      # A Service's variables could be taken for HALLSYNC_* flags.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 10
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: "kubernetes.io/hostname"
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: hallsync
                    app.kubernetes.io/instance: "hallsync"
                    hallsync.dev/hall: "default"
            - weight: 100
              podAffinityTerm:
                topologyKey: "topology.kubernetes.io/zone"
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: hallsync
                    app.kubernetes.io/instance: "hallsync"
                    hallsync.dev/hall: "default"
      securityContext:
        fsGroup: 4059
        runAsGroup: 4059
        runAsNonRoot: true
        runAsUser: 4059
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        - name: foundationdb-7-3
          image: "foundationdb/fdb-kubernetes-monitor:7.3.69"
          args:
            - --mode=init
            - --copy-binary=fdbcli
            - --copy-library=7.3
            - --output-dir=/var/output-files
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 50m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: fdb-binaries, mountPath: /var/output-files}
        - name: foundationdb-7-4
          image: "foundationdb/fdb-kubernetes-monitor:7.4.5"
          args:
            - --mode=init
            - --copy-binary=fdbcli
            - --copy-library=7.4
            - --output-dir=/var/output-files
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 50m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: fdb-binaries, mountPath: /var/output-files}
      containers:
        - name: controller
          image: "hallsync:0.2.0"
          imagePullPolicy: IfNotPresent
          args:
            - controller
            - --hall=default
            - --namespace=$(POD_NAMESPACE)
            - --peer-directory=/etc/hallsync/linked
            - --discover
            - --discover-mode=Observe
            - --refresh-mounts=true
            - --leader-elect
            - --lease-name=hallsync-default
            - --lease-namespace=$(POD_NAMESPACE)
            - --lease-duration=15s
            - --listen=0.0.0.0:8080
            - "--log=warn,kube=off,hallsync=info"
            - --log-format=json
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            - {name: FDB_BINARY_DIR, value: /usr/bin/fdb}
            - {name: FDB_NETWORK_OPTION_EXTERNAL_CLIENT_DIRECTORY, value: /usr/bin/fdb}
          ports:
            - {name: http, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /livez, port: http}
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 50m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: fdb-binaries, mountPath: /usr/bin/fdb, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            - {name: linked, mountPath: /etc/hallsync/linked, readOnly: true}
      volumes:
        - name: fdb-binaries
          emptyDir: {}
        # In memory, because a probe's directory may hold a private key.
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 64Mi}
        # `hallsync link` makes it. Until then the directory is empty.
        - name: linked
          secret: {secretName: hallsync-peers, optional: true}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: "hallsync.refresh.fdb"
  labels:
    app.kubernetes.io/name: hallsync
    app.kubernetes.io/instance: "hallsync"
    app.kubernetes.io/version: "0.2.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [pods, pods/status, pods/ephemeralcontainers, pods/resize]
  matchConditions:
    - name: confined-account
      expression: >-
        request.userInfo.username in ['system:serviceaccount:fdb:hallsync-az1',
        'system:serviceaccount:fdb:hallsync-az2',
        'system:serviceaccount:fdb:hallsync-az3',
        'system:serviceaccount:fdb:hallsync-default']
  variables:
    - name: allowed
      expression: >-
        ['hallsync.dev/repaired-at']
    - name: before
      expression: oldObject.metadata.?annotations.orValue({})
    - name: after
      expression: object.metadata.?annotations.orValue({})
  validations:
    - expression: >-
        request.?subResource.orValue('') == '' &&
        object.spec == oldObject.spec &&
        object.metadata.?labels.orValue({}) == oldObject.metadata.?labels.orValue({}) &&
        object.metadata.?finalizers.orValue([]) == oldObject.metadata.?finalizers.orValue([]) &&
        object.metadata.?ownerReferences.orValue([]) == oldObject.metadata.?ownerReferences.orValue([]) &&
        object.metadata.?generateName.orValue('') == oldObject.metadata.?generateName.orValue('')
      message: this account may change only a pod's annotations
      reason: Forbidden
    - expression: >-
        variables.after.all(key, key in variables.allowed ||
        (key in variables.before && variables.before[key] == variables.after[key])) &&
        variables.before.all(key, key in variables.allowed || key in variables.after)
      message: this account may change only the annotations hallsync.dev/repaired-at
      # fdb-kubernetes-monitor tries again after this, and not after Forbidden.
      reason: Invalid
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: "hallsync.refresh.fdb"
  labels:
    app.kubernetes.io/name: hallsync
    app.kubernetes.io/instance: "hallsync"
    app.kubernetes.io/version: "0.2.0"
spec:
  policyName: "hallsync.refresh.fdb"
  validationActions: [Deny]
