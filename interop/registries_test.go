package interop

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"oras.land/oras-go/v2"
	orasremote "oras.land/oras-go/v2/registry/remote"

	"github.com/hostlimit/hostlimit/internal/testkit"
)

// An imageRegistry has two repositories, "from" and "to". They share no blobs, so a copy must
// download and upload each layer.
type imageRegistry struct {
	run      *heldRun
	server   *httptest.Server
	from, to http.Handler
}

// newImageRegistry calls beforeLayer ahead of each download of a layer.
func newImageRegistry(h *heldRun, beforeLayer func(context.Context)) *imageRegistry {
	quiet := registry.Logger(log.New(io.Discard, "", 0))
	g := &imageRegistry{run: h, from: registry.New(quiet), to: registry.New(quiet)}
	g.server = h.serve(func(w http.ResponseWriter, r *http.Request) {
		// The registry reads an upload under a lock. Those that waited for it, unread, would use up
		// their HTTP/2 connection's window.
		upload, err := io.ReadAll(r.Body)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(upload))
		g.route(w, r)
		if r.Method == http.MethodGet && w.Header().Get("Content-Length") == fmt.Sprint(blobSize) {
			beforeLayer(r.Context())
		}
	})
	return g
}

func (g *imageRegistry) route(w http.ResponseWriter, r *http.Request) {
	if strings.HasPrefix(r.URL.Path, "/v2/from/") {
		g.from.ServeHTTP(w, r)
	} else {
		g.to.ServeHTTP(w, r)
	}
}

// RoundTrip lets the test fill and inspect the registry without being counted.
func (g *imageRegistry) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	if r.Body == nil {
		r.Body = http.NoBody
	}
	defer r.Body.Close()
	answer := httptest.NewRecorder()
	g.route(answer, r)
	resp := answer.Result()
	resp.Request = r
	return resp, nil
}

func (g *imageRegistry) tag(repository string, i int) name.Tag {
	host, err := name.NewRegistry(g.server.Listener.Addr().String())
	must(g.run, err)
	return host.Repo(repository).Tag(fmt.Sprint("v", i))
}

// An imageCopy is an image that waits in one registry to be copied to another, or to the same.
type imageCopy struct {
	from, to name.Tag
	target   *imageRegistry
	digest   v1.Hash
}

func newImageCopy(source, target *imageRegistry, i, layers int) imageCopy {
	image := empty.Image
	var err error
	for range layers {
		image, err = mutate.AppendLayers(image, static.NewLayer(randomBlob(), types.DockerUncompressedLayer))
		must(source.run, err)
	}
	c := imageCopy{from: source.tag("from", i), to: target.tag("to", i), target: target}
	must(source.run, remote.Write(c.from, image, remote.WithTransport(source)))
	c.digest, err = image.Digest()
	must(source.run, err)
	return c
}

// check reads the copy back. The reader of each layer fails if its digest is wrong.
func (c imageCopy) check(t testing.TB) {
	image, err := remote.Image(c.to, remote.WithTransport(c.target))
	must(t, err)
	digest, err := image.Digest()
	if err != nil || digest != c.digest {
		t.Errorf("%s has digest %s, %v, want %s", c.to, digest, err, c.digest)
	}
	layers, err := image.Layers()
	must(t, err)
	for _, layer := range layers {
		blob, err := layer.Compressed()
		must(t, err)
		n, err := io.Copy(io.Discard, blob)
		if err != nil || n != blobSize {
			t.Errorf("%s has a layer of %d bytes, %v", c.to, n, err)
		}
		must(t, blob.Close())
	}
}

type imageCopier func(h *heldRun, client *http.Client, c imageCopy) error

func viaContainerRegistry(h *heldRun, client *http.Client, c imageCopy) error {
	options := []remote.Option{remote.WithContext(h.ctx), remote.WithTransport(client.Transport)}
	image, err := remote.Image(c.from, options...)
	if err != nil {
		return err
	}
	return remote.Write(c.to, image, options...)
}

func viaORAS(h *heldRun, client *http.Client, c imageCopy) error {
	repository := func(tag name.Tag) *orasremote.Repository {
		r := &orasremote.Repository{Client: client, PlainHTTP: h.protocol == testkit.HTTP1}
		r.Reference.Registry, r.Reference.Repository = tag.RegistryStr(), tag.RepositoryStr()
		return r
	}
	_, err := oras.Copy(h.ctx, repository(c.from), c.from.TagStr(), repository(c.to), c.to.TagStr(), oras.DefaultCopyOptions)
	return err
}

func copyImages(h *heldRun, copier imageCopier, copies []imageCopy) {
	client := h.client(copies[0].target.server)
	h.together(len(copies), func(i int) error { return copier(h, client, copies[i]) })()
	for _, c := range copies {
		c.check(h)
	}
}

func copyWithinOneRegistry(h *heldRun, copier imageCopier) {
	g := newImageRegistry(h, quorum(perHost))
	var copies []imageCopy
	for i := range perHost {
		copies = append(copies, newImageCopy(g, g, i, 2))
	}
	copyImages(h, copier, copies)
	h.checkPeaks(perHost)
}

func TestContainerRegistryCopiesWithinOneRegistry(t *testing.T) {
	runHeld(t, func(h *heldRun) { copyWithinOneRegistry(h, viaContainerRegistry) })
}

func TestORASCopiesWithinOneRegistry(t *testing.T) {
	runHeld(t, func(h *heldRun) { copyWithinOneRegistry(h, viaORAS) })
}

// The downloads fill the global cap, so the uploads wait although their own host is free.
func TestContainerRegistryCopiesFromSixRegistries(t *testing.T) {
	runHeld(t, func(h *heldRun) {
		fill := quorum(global)
		target := newImageRegistry(h, fill)
		var copies []imageCopy
		for i := range 6 {
			copies = append(copies, newImageCopy(newImageRegistry(h, fill), target, i, perHost))
		}
		copyImages(h, viaContainerRegistry, copies)
		h.checkPeaks(global)
	})
}
