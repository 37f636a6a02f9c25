apiVersion: v2
name: shop
description: A shop and its database, with keystrap
version: 2.0.0
dependencies:
  - {name: keystrap, version: "*"}
