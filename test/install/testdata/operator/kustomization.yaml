# An operator with Kubebuilder's names that takes both components.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: shop-system
namePrefix: shop-
resources:
- manager.yaml
components:
- ../../../../config/components/shard
- ../../../../config/components/autoscaling
