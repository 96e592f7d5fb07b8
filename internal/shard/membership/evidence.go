package membership

import (
	"errors"
	"os"
	"strings"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"

	"github.com/ringshard/ringshard/internal/ring/protocol"
)

// podVariable has the name of the shard's pod, and turns failover on evidence on.
const podVariable = "RINGSHARD_POD_NAME"

// markContainer returns the pod whose status will show the end of this process, or "".
func markContainer(holder string, log logr.Logger) string {
	pod := strings.ToLower(strings.TrimSpace(os.Getenv(podVariable)))
	if pod == "" {
		return ""
	}
	// The file is the kubelet's. If it is not there, one made here would never be read.
	file, err := os.OpenFile(corev1.TerminationMessagePathDefault, os.O_WRONLY|os.O_APPEND, 0)
	if err == nil {
		_, err = file.WriteString(protocol.Mark(holder))
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		log.Info("Cannot write the termination message, so after a crash this shard's Lease is waited out. Leave the container's terminationMessagePath at its default",
			"cause", err.Error())
		return ""
	}
	return pod
}
