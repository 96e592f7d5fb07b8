package hidelabel

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
)

func replicaSet(version string, labels map[string]string) *appsv1.ReplicaSet {
	return &appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{Namespace: "n", Name: "x", UID: "u", ResourceVersion: version, Labels: labels}}
}

func partition(value string) map[string]string { return map[string]string{ringA: value} }

func TestOtherResponsesKeepTheirBody(t *testing.T) {
	for _, c := range []struct {
		url, header, value string
		status             int
	}{
		{url: "/api/v1/namespaces/n/pods/x/log"},
		{url: "/api/v1/namespaces/n/pods/x/exec"},
		{url: "/api/v1/namespaces/n/services/x/proxy/api/v1/pods"},
		{url: "/api/v1/nodes/x/proxy/status"},
		{url: "/api/v1"},
		{url: "/apis/apps/v1"},
		{url: "/openapi/v3/apis/apps/v1"},
		{url: "/version"},
		{url: watchPath, header: "Upgrade", value: "websocket"},
		{url: listPath, header: "Accept", value: "application/json;as=Table;v=v1;g=meta.k8s.io"},
		{url: objectPath, status: http.StatusConflict},
	} {
		req, body := httptest.NewRequest(http.MethodGet, c.url, nil), io.NopCloser(strings.NewReader("{}"))
		req.Header.Set(c.header, c.value)
		if through(t, &Hider{}, req, response(max(c.status, http.StatusOK), runtime.ContentTypeJSON, body)) != body {
			t.Errorf("%+v was filtered", c)
		}
	}
}

func TestAsksForJSONInPlaceOfCBOR(t *testing.T) {
	const accept = "application/vnd.kubernetes.protobuf;q=0.9,application/cbor;q=1"
	req := httptest.NewRequest(http.MethodGet, listPath, nil)
	req.Header.Set("Accept", accept)
	_, err := new(Hider).Wrap(roundTripFunc(func(req *http.Request) (*http.Response, error) {
		return nil, errors.New(req.Header.Get("Accept"))
	})).RoundTrip(req)
	if err.Error() != "application/vnd.kubernetes.protobuf;q=0.9,application/json;q=1" || req.Header.Get("Accept") != accept {
		t.Errorf("sent %q, and left the caller with %q", err, req.Header.Get("Accept"))
	}
}

func TestWatchStreams(t *testing.T) {
	for _, contentType := range mediaTypes {
		// A Read that waits for more than one event deadlocks the bubble.
		synctest.Test(t, func(t *testing.T) {
			source, server := io.Pipe()
			body := through(t, &Hider{}, httptest.NewRequest(http.MethodGet, watchPath, nil), response(http.StatusOK, contentType, source))
			for _, size := range []int{0, 1 << 20, 0} {
				obj := replicaSet("1", nil)
				obj.GenerateName = strings.Repeat("x", size)
				want := encodeWatch(t, contentType, watch.Added, []appsv1.ReplicaSet{*obj})
				obj.Labels = partition("1")
				sent := encodeWatch(t, contentType, watch.Added, []appsv1.ReplicaSet{*obj})
				go func() { _, _ = server.Write(sent) }()
				got := make([]byte, len(want))
				if _, err := io.ReadFull(body, got); err != nil || !bytes.Equal(got, want) {
					t.Fatalf("%s, an event of %d bytes: %v", contentType, len(want), err)
				}
			}
			go func() { synctest.Wait(); _ = body.Close() }()
			if _, err := body.Read(make([]byte, 1)); !errors.Is(err, io.ErrClosedPipe) {
				t.Errorf("%s: a Read that Close interrupts returned %v", contentType, err)
			}
		})
	}
}

func TestRequestsOfAWrite(t *testing.T) {
	type answer struct {
		status int
		labels map[string]string
	}
	see := func(method, url, version string) func(*Hider) {
		return func(h *Hider) {
			filtered(t, h, method, url, runtime.ContentTypeJSON, encode(t, runtime.ContentTypeJSON, replicaSet(version, partition("seen"))))
		}
	}
	cache := func(h *Hider) { h.Hide(replicaSet("5", partition("seen"))) }
	flood := func(h *Hider) {
		for i := range 2 * generationSize {
			obj := &metav1.ObjectMeta{UID: types.UID(fmt.Sprint(i)), Labels: partition("1")}
			h.remember(obj, take(obj), false)
		}
	}
	deleted := func(h *Hider) {
		event := encodeWatch(t, runtime.ContentTypeJSON, watch.Deleted, []appsv1.ReplicaSet{*replicaSet("5", partition("seen"))})
		filtered(t, h, http.MethodGet, watchPath, runtime.ContentTypeJSON, event)
	}
	get, live := see("GET", objectPath, "5"), answer{http.StatusOK, partition("live")}
	for _, c := range []struct {
		name   string
		before []func(*Hider)
		put    *appsv1.ReplicaSet
		get    answer
		want   string
	}{
		{"never labelled", nil, replicaSet("5", nil), live, "PUT map[]"},
		{"read", []func(*Hider){get}, replicaSet("5", nil), live, "PUT map[A:seen]"},
		{"cached", []func(*Hider){cache, flood}, replicaSet("5", nil), live, "PUT map[A:seen]"},
		{"written, with a cache that lags", []func(*Hider){cache, see("POST", listPath, "6"), cache}, replicaSet("6", nil), live, "PUT map[A:seen]"},
		{"set by the body", []func(*Hider){get}, replicaSet("5", partition("own")), live, "PUT map[A:own]"},
		{"crowded out", []func(*Hider){get, flood}, replicaSet("5", nil), live, "GET PUT map[A:live]"},
		{"forgotten", []func(*Hider){cache, func(h *Hider) { h.Forget("u") }}, replicaSet("5", nil), live, "GET PUT map[A:live]"},
		{"after a DELETE", []func(*Hider){get, see("DELETE", objectPath, "5")}, replicaSet("5", nil), live, "GET PUT map[A:live]"},
		{"after a DELETED event", []func(*Hider){get, deleted}, replicaSet("5", nil), live, "GET PUT map[A:live]"},
		{"seen in a dry run", []func(*Hider){get, see("POST", listPath+"?dryRun=All", "6")}, replicaSet("6", nil), live, "GET PUT map[A:live]"},
		{"no version", []func(*Hider){get}, replicaSet("", nil), live, "GET PUT map[A:live]"},
		{"unlabelled since", []func(*Hider){get}, replicaSet("6", nil), answer{status: http.StatusOK}, "GET PUT map[]"},
		{"may not get", nil, replicaSet("", nil), answer{status: http.StatusForbidden}, "GET PUT map[]"},
		{"throttled", nil, replicaSet("", nil), answer{status: http.StatusTooManyRequests}, "GET"},
	} {
		h := &Hider{}
		for _, step := range c.before {
			step(h)
		}
		var sent []string
		req := httptest.NewRequest(http.MethodPut, objectPath+"/status", bytes.NewReader(encode(t, runtime.ContentTypeJSON, c.put)))
		req.Header.Set("Content-Type", runtime.ContentTypeJSON)
		_, err := h.Wrap(roundTripFunc(func(req *http.Request) (*http.Response, error) {
			body, err := io.ReadAll(req.Body)
			if sent = append(sent, req.Method); req.Method == http.MethodPut {
				sent = append(sent, fmt.Sprint(metadataOf(jsonFormat{}, body).Labels))
			}
			return response(c.get.status, runtime.ContentTypeJSON, bytes.NewReader(encode(t, runtime.ContentTypeJSON, replicaSet("6", c.get.labels)))), err
		})).RoundTrip(req)
		if got := strings.ReplaceAll(strings.Join(sent, " "), ringA, "A"); err != nil || got != c.want {
			t.Errorf("%s: sent %q, %v; want %q", c.name, got, err, c.want)
		}
	}
}

func TestFailedRestoreDoesNotFailTheWrite(t *testing.T) {
	answers := []*http.Response{
		response(http.StatusOK, runtime.ContentTypeJSON, bytes.NewReader(encode(t, runtime.ContentTypeJSON, replicaSet("5", partition("1"))))),
		response(http.StatusOK, runtime.ContentTypeJSON, bytes.NewReader(encode(t, runtime.ContentTypeJSON, replicaSet("6", nil)))),
		response(http.StatusForbidden, runtime.ContentTypeJSON, strings.NewReader(`{"kind":"Status","metadata":{}}`)),
	}
	req := httptest.NewRequest(http.MethodPut, objectPath, strings.NewReader("\xd9\xd9\xf7\xa0"))
	req.Header.Set("Content-Type", runtime.ContentTypeCBOR)
	resp, err := new(Hider).Wrap(roundTripFunc(func(*http.Request) (*http.Response, error) {
		defer func() { answers = slices.Delete(answers, 0, 1) }()
		return answers[0], nil
	})).RoundTrip(req)
	check(t, err)
	body, err := readAndClose(resp.Body)
	if err != nil || len(answers) > 0 || resp.StatusCode != http.StatusOK || metadataOf(jsonFormat{}, body).ResourceVersion != "6" {
		t.Errorf("got %d %s, %v, with %d requests missing", resp.StatusCode, body, err, len(answers))
	}
}
