# Redis or Valkey with `--aclfile`, whose user has two passwords. Clients use one while the other is replaced:
#   1. keystrap rotate --key redis-passwords/green    the servers restart, and take both
#   2. change `password` below to green, and deploy   the clients restart
#   3. keystrap rotate --key redis-passwords/blue     the servers restart, and refuse the old one
apiVersion: keystrap/v1
name: redis-passwords
components:
  - name: servers
    secrets:
      items:
        - secretName: redis-passwords
          data:
            blue: {random: {}}
            green: {random: {}}
        - secretName: redis-acl
          data:
            users.acl: |
              user default off
              user app on #$(redis-passwords/blue | sha256) #$(redis-passwords/green | sha256) ~* &* +@all
      consumers:
        - {object: statefulset/redis}
  - name: clients
    secrets:
      items:
        - secretName: redis-login
          data:
            username: app
            password: $(redis-passwords/blue)
      consumers:
        - {selector: app.kubernetes.io/part-of=shop}
