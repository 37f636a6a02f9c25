# A database's password, and the URL that an application logs in with.
apiVersion: keystrap/v1
name: app
components:
  - name: passwords
    secrets:
      items:
        - secretName: app-db
          data:
            username: app
            # Made once. `keystrap rotate --key app-db/password` replaces it.
            password: {random: {length: 32}}
            uri: postgresql://$(username):$(password | url)@db.$(NAMESPACE):5432/app
      consumers:
        - object: deployment/app
