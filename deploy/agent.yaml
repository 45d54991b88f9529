# Settings of the stackweave service. Each key is a flag of "stackweave agent --help".
# Run "systemctl restart stackweave" after a change.

#frequency: 19
#event: [off-cpu]
#retention: 7d
#max-size: 1G
#name-when-read: true
#listen: 127.0.0.1:7171
#label: {region: eu-west}

#pyroscope: http://localhost:4040
#parca: grpc://localhost:7070
#otlp: http://localhost:4318

#relabel_configs:
#  - source_labels: [systemd_unit]
#    regex: backup.*
#    action: drop
