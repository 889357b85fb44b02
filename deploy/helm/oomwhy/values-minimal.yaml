# No hostPID, no writes on the node and no API access.
apiAccess: false
hostPID: false
history:
  enabled: false
