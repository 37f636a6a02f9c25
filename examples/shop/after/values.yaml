image: postgres:18

auth:
  # The database's password. Generated if it is empty.
  password: ""
  # A Secret of your own with the key `password`, in place of the chart's.
  existingSecret: ""

smtp:
  password: ""

# The IP address of a service that reviews new pods. The chart registers it, and makes its certificate.
webhook:
  host: ""
  port: 8443
