server:
  httpListenAddr: 127.0.0.1:3592
  grpcListenAddr: 127.0.0.1:3593
storage:
  driver: disk
  disk: { directory: /etc/cerbos/policies }
telemetry: { disabled: true }
