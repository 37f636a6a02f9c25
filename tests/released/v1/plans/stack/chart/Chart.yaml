apiVersion: v2
name: shop
description: A placeholder workload that mounts its certificate
version: 0.1.0
