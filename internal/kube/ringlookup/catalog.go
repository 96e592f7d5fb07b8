package ringlookup

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/restmapper"

	"github.com/ringshard/ringshard/api/v1alpha1"
)

// catalog is a placement.Mapper that has each resource in its preferred version. client-go's mapper
// goes through every resource at each look-up, which is too slow for a thousand.
type catalog struct {
	kinds    map[schema.GroupResource]schema.GroupVersionKind
	mappings map[schema.GroupKind]*meta.RESTMapping
	// candidates are the resources that a wildcard can stand for, sorted.
	candidates []v1alpha1.GroupResource
}

func newCatalog(groups []*restmapper.APIGroupResources) *catalog {
	c := &catalog{kinds: map[schema.GroupResource]schema.GroupVersionKind{}, mappings: map[schema.GroupKind]*meta.RESTMapping{}}
	for _, group := range groups {
		for _, version := range slices.Insert(slices.Clone(group.Group.Versions), 0, group.Group.PreferredVersion) {
			for _, resource := range group.VersionedResources[version.Version] {
				c.add(schema.GroupVersion{Group: group.Group.Name, Version: version.Version}, &resource)
			}
		}
	}
	slices.SortFunc(c.candidates, func(a, b v1alpha1.GroupResource) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Resource, b.Resource))
	})
	return c
}

func (c *catalog) add(version schema.GroupVersion, resource *metav1.APIResource) {
	kind := version.WithKind(resource.Kind)
	if strings.Contains(resource.Name, "/") || c.mappings[kind.GroupKind()] != nil {
		return
	}
	mapping := &meta.RESTMapping{Resource: version.WithResource(resource.Name), GroupVersionKind: kind, Scope: meta.RESTScopeRoot}
	if resource.Namespaced {
		mapping.Scope = meta.RESTScopeNamespace
	}
	c.mappings[kind.GroupKind()] = mapping
	c.kinds[mapping.Resource.GroupResource()] = kind
	// A RESTMapper takes the singular too, and so a stored ring may have it.
	singular := schema.GroupResource{Group: version.Group, Resource: cmp.Or(resource.SingularName, strings.ToLower(resource.Kind))}
	c.kinds[singular] = cmp.Or(c.kinds[singular], kind)
	if reconcilable(resource.Verbs) {
		c.candidates = append(c.candidates, v1alpha1.GroupResource{Group: version.Group, Resource: resource.Name})
	}
}

// reconcilable reports whether a resource can be listed, watched and patched. A CRD that is being
// deleted shows neither create nor patch, but its objects still need their finalizers patched away.
func reconcilable(verbs []string) bool {
	has := func(verb string) bool { return slices.Contains(verbs, verb) }
	return has("list") && has("watch") && (has("patch") || has("deletecollection") && !has("create"))
}

func (c *catalog) KindsFor(resource schema.GroupVersionResource) ([]schema.GroupVersionKind, error) {
	if kind, ok := c.kinds[resource.GroupResource()]; ok {
		return []schema.GroupVersionKind{kind}, nil
	}
	return nil, &meta.NoResourceMatchError{PartialResource: resource}
}

func (c *catalog) RESTMapping(kind schema.GroupKind, _ ...string) (*meta.RESTMapping, error) {
	if mapping := c.mappings[kind]; mapping != nil {
		return mapping, nil
	}
	return nil, &meta.NoKindMatchError{GroupKind: kind}
}
