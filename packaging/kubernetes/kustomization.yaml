apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: shardfs
resources:
  - driver.yaml
  - mounter.yaml
  - plugin.yaml
