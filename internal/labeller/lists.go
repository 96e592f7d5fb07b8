package labeller

import (
	"context"
	"encoding/json"
	"fmt"
	"io"

	"golang.org/x/sync/semaphore"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
)

// maxReads is the most pages that are read at once, over all rings.
const maxReads = 4

// listClient decodes a list of metadata while it arrives, and keeps only what placement needs. client-go's
// clients read all of it first, so their memory grows with the size of the objects' annotations.
type listClient struct {
	rest  *rest.RESTClient
	reads *semaphore.Weighted
}

func newListClient(config *rest.Config) (listClient, error) {
	config = metadata.ConfigFor(config)
	config.AcceptContentTypes = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
	config.DisableCompression = true
	// Over HTTP/2, up to 4 MiB of each page would wait in this process's memory.
	config.NextProtos = []string{"http/1.1"}
	client, err := rest.UnversionedRESTClientFor(config)
	return listClient{client, semaphore.NewWeighted(maxReads)}, err
}

func (c listClient) page(ctx context.Context, resource schema.GroupVersionResource, namespace string, opts metav1.ListOptions) (*metav1.PartialObjectMetadataList, error) {
	if err := c.reads.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer c.reads.Release(1)
	prefix := []string{"apis", resource.Group, resource.Version}
	if resource.Group == "" {
		prefix = []string{"api", resource.Version}
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	body, err := c.rest.Get().AbsPath(prefix...).NamespaceIfScoped(namespace, namespace != "").Resource(resource.Resource).
		SpecificallyVersionedParams(&opts, metav1.ParameterCodec, metav1.SchemeGroupVersion).Stream(ctx)
	if err != nil {
		return nil, err
	}
	defer body.Close() //nolint:errcheck // It is only read.
	return decodeList(body)
}

func decodeList(body io.Reader) (*metav1.PartialObjectMetadataList, error) {
	in, list := json.NewDecoder(body), &metav1.PartialObjectMetadataList{}
	err := decodeEach(in, '{', func() error {
		switch key, err := in.Token(); {
		case err != nil:
			return err
		case key == "metadata":
			return in.Decode(&list.ListMeta)
		case key != "items":
			return in.Decode(&json.RawMessage{})
		}
		return decodeEach(in, '[', func() error {
			var obj metav1.PartialObjectMetadata
			err := in.Decode(&obj)
			obj.Annotations, obj.ManagedFields = nil, nil
			list.Items = append(list.Items, obj)
			return err
		})
	})
	if err == nil {
		// This also frees the connection for the next page.
		_, err = io.Copy(io.Discard, body)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the list: %w", err)
	}
	return list, nil
}

// decodeEach calls element for each one of an object or an array. An array can be null.
func decodeEach(in *json.Decoder, open json.Delim, element func() error) error {
	switch token, err := in.Token(); {
	case err != nil, token == nil && open == '[':
		return err
	case token != open:
		return fmt.Errorf("%q is missing", open)
	}
	for in.More() {
		if err := element(); err != nil {
			return err
		}
	}
	_, err := in.Token()
	return err
}
