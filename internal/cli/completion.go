package cli

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

const completionTimeout = 5 * time.Second

// completer returns the candidates for a word. A shell has no place for an error, so there is none.
type completer func(ctx context.Context, c *cluster, word string) []string

func (a *app) completing(complete completer) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, word string) ([]string, cobra.ShellCompDirective) {
		directive := cobra.ShellCompDirectiveNoFileComp
		c, err := a.connect()
		if err != nil {
			return nil, directive
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		found := matching(complete(ctx, c, word), word)
		if len(found) > 0 && strings.HasSuffix(found[0], "/") {
			directive |= cobra.ShellCompDirectiveNoSpace
		}
		return found, directive
	}
}

// matching also drops the names that a shell would read as more than a word. RBAC allows them.
func matching(candidates []string, prefix string) []string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.:/@"
	slices.Sort(candidates)
	return slices.DeleteFunc(slices.Compact(candidates), func(name string) bool {
		return !strings.HasPrefix(name, prefix) || strings.Trim(name, plain) != ""
	})
}

func firstArg(complete cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, word string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return complete(cmd, args, word)
	}
}

func completeRings(ctx context.Context, c *cluster, _ string) []string {
	rings, _ := c.rings(ctx, "")
	return ringNames(rings)
}

// completeObjects offers the resources that some ring lists, and after the slash their objects.
func (a *app) completeObjects(ctx context.Context, c *cluster, word string) (found []string) {
	rings, err := c.rings(ctx, "")
	typed, _, hasType := strings.Cut(word, "/")
	if err != nil || !hasType {
		for i := range rings {
			for _, resource := range listedResources(&rings[i]) {
				found = append(found, schema.GroupResource(resource).String()+"/")
			}
			// An API group that the ring takes whole needs discovery. matching drops its "*".
			if ring, _, _ := c.resolve(ctx, &rings[i]); ring != nil {
				for _, kind := range ring.Kinds {
					found = append(found, kind.Resource.GroupResource().String()+"/")
				}
			}
		}
		return found
	}
	mapping, err := a.mappingFor(typed)
	if err != nil {
		return nil
	}
	namespace, err := a.namespaceFor(mapping)
	if err != nil {
		return nil
	}
	return c.names(ctx, mapping.Resource, namespace, typed+"/")
}

// names returns the names of the first objects of a resource, each behind prefix.
func (c *cluster) names(ctx context.Context, resource schema.GroupVersionResource, namespace, prefix string) (found []string) {
	list, err := c.objects.Resource(resource).Namespace(namespace).List(ctx, metav1.ListOptions{Limit: 10 * pageSize})
	if err != nil {
		return nil
	}
	for i := range list.Items {
		found = append(found, prefix+list.Items[i].Name)
	}
	return found
}

func (a *app) completeKubeFlags(root *cobra.Command) {
	utilruntime.Must(root.RegisterFlagCompletionFunc("namespace", a.completing(func(ctx context.Context, c *cluster, _ string) []string {
		return c.names(ctx, schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}, "", "")
	})))
	utilruntime.Must(root.RegisterFlagCompletionFunc("context", func(_ *cobra.Command, _ []string, word string) ([]string, cobra.ShellCompDirective) {
		config, _ := a.kube.ToRawKubeConfigLoader().RawConfig()
		return matching(slices.Collect(maps.Keys(config.Contexts)), word), cobra.ShellCompDirectiveNoFileComp
	}))
}
