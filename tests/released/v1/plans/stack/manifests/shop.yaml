# Its spec becomes the release's values.
apiVersion: stack.example.com/v1
kind: Shop
metadata:
  name: main
spec:
  replicas: 2
