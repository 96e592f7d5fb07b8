package cli

import (
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// parseTarget reads TYPE/NAME or TYPE NAME. The name keeps its case, which some kinds tell apart.
func parseTarget(args []string) (resource, name string, err error) {
	resource, name, _ = strings.Cut(strings.Join(args, "/"), "/")
	resource, name = clean(resource), strings.TrimSpace(name)
	if resource == "" || name == "" || len(content.IsPathSegmentName(name)) > 0 {
		return "", "", fmt.Errorf("%.80q does not name one object: write TYPE/NAME, such as deploy/web, and give its namespace with -n", strings.Join(args, " "))
	}
	return resource, name, nil
}

// mappingFor looks up a type as kubectl does: a plural, singular, kind or short name, with or
// without its version and group. The mapper knows each kind in lower case too.
func (a *app) mappingFor(typed string) (*meta.RESTMapping, error) {
	mapper, err := a.kube.ToRESTMapper()
	if err != nil {
		return nil, err
	}
	versioned, unversioned := schema.ParseResourceArg(clean(typed))
	var kind schema.GroupVersionKind
	if versioned != nil {
		kind, _ = mapper.KindFor(*versioned) // "a.b.c" may as well be resource a in group b.c.
	}
	if unversioned.Resource == "" {
		return nil, errors.New("a resource type is empty")
	}
	if kind.Empty() {
		kind, err = mapper.KindFor(unversioned.WithVersion(""))
	}
	if meta.IsNoMatchError(err) {
		return nil, fmt.Errorf("the server doesn't have a resource type %.80q; kubectl api-resources lists them", clean(typed))
	} else if err != nil {
		return nil, err
	}
	return mapper.RESTMapping(kind.GroupKind(), kind.Version)
}

// namespaceFor returns that of --namespace or of the kubeconfig's context, if the type has namespaces.
func (a *app) namespaceFor(mapping *meta.RESTMapping) (string, error) {
	if mapping.Scope.Name() != meta.RESTScopeNameNamespace {
		return "", nil
	}
	if *a.kube.Namespace = clean(*a.kube.Namespace); *a.kube.Namespace != "" {
		return *a.kube.Namespace, nil
	}
	namespace, _, err := a.kube.ToRawKubeConfigLoader().Namespace()
	return clean(namespace), err
}
