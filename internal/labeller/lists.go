package labeller

import (
	"context"
	"encoding/json"
	"fmt"
	"io"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
)

// listClient decodes a list of metadata while it arrives. client-go's clients read all of it first.
type listClient struct {
	rest *rest.RESTClient
}

func newListClient(config *rest.Config) (listClient, error) {
	config = metadata.ConfigFor(config)
	config.AcceptContentTypes = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
	config.DisableCompression = true
	// Over HTTP/2, up to 4 MiB of each page would wait in this process's memory.
	config.NextProtos = []string{"http/1.1"}
	client, err := rest.UnversionedRESTClientFor(config)
	return listClient{client}, err
}

// page passes one page to visit in batches, and returns the token for the next.
func (c listClient) page(ctx context.Context, resource schema.GroupVersionResource, namespace string, opts metav1.ListOptions,
	visit func([]metav1.PartialObjectMetadata),
) (next string, _ error) {
	prefix := []string{"apis", resource.Group, resource.Version}
	if resource.Group == "" {
		prefix = []string{"api", resource.Version}
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	body, err := c.rest.Get().AbsPath(prefix...).NamespaceIfScoped(namespace, namespace != "").Resource(resource.Resource).
		SpecificallyVersionedParams(&opts, metav1.ParameterCodec, metav1.SchemeGroupVersion).Stream(ctx)
	if err != nil {
		return "", err
	}
	defer body.Close() //nolint:errcheck // It is only read.
	return decodeList(body, visit)
}

// decodeList visits the last batch only after the list's end, so a page of one batch can take any time.
func decodeList(body io.Reader, visit func([]metav1.PartialObjectMetadata)) (next string, _ error) {
	var (
		in    = json.NewDecoder(body)
		meta  metav1.ListMeta
		batch []metav1.PartialObjectMetadata
	)
	err := decodeEach(in, '{', func() error {
		switch key, err := in.Token(); {
		case err != nil:
			return err
		case key == "metadata":
			return in.Decode(&meta)
		case key != "items":
			return in.Decode(&json.RawMessage{})
		}
		return decodeEach(in, '[', func() error {
			if len(batch) == batchSize {
				visit(batch)
				batch = make([]metav1.PartialObjectMetadata, 0, batchSize)
			}
			batch = append(batch, metav1.PartialObjectMetadata{})
			return in.Decode(&batch[len(batch)-1])
		})
	})
	if err == nil {
		// This also frees the connection for the next page.
		_, err = io.Copy(io.Discard, body)
	}
	if err != nil {
		return "", fmt.Errorf("reading the list: %w", err)
	}
	visit(batch)
	return meta.Continue, nil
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
