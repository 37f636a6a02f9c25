apiVersion: v2
name: shop
description: A shop and its database, before the chart moves to keystrap
version: 1.0.0
