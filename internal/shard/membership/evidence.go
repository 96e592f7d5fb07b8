package membership

import (
	"errors"
	"os"
	"runtime/debug"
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
	if err := mark(corev1.TerminationMessagePathDefault, holder); err != nil {
		log.Info("Cannot write the termination message, so after a crash this shard's Lease is waited out. Leave the container's terminationMessagePath at its default",
			"cause", err.Error())
		return ""
	}
	return pod
}

func mark(path, holder string) error {
	// The file is the kubelet's. If it is not there, one made here would never be read.
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(protocol.Mark(holder))
	// With FallbackToLogsOnError the kubelet would have shown a panic, but only from the log of a container that wrote no message.
	return errors.Join(err, debug.SetCrashOutput(file, debug.CrashOptions{}), file.Close())
}
