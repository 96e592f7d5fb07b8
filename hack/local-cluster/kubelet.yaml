apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication:
  x509: {clientCAFile: /run/ca.crt}
cgroupDriver: cgroupfs
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
volumePluginDir: /var/lib/kubelet/volume-plugins
protectKernelDefaults: true
oomScoreAdj: 0
failSwapOn: false
resolvConf: ""
# The disk is the machine's, however full, and a collected image could not be pulled again.
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
