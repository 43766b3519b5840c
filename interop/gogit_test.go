package interop

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/go-git/go-git/v5"
	gitconfig "github.com/go-git/go-git/v5/config"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	gitclient "github.com/go-git/go-git/v5/plumbing/transport/client"
	githttp "github.com/go-git/go-git/v5/plumbing/transport/http"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/internal/testkit"
	"github.com/hostlimit/hostlimit/transport"
)

// This test is not parallel, since go-git keeps its protocols in a global map.
func TestGoGitWithAPrivateAuthority(t *testing.T) {
	tip := plumbing.ComputeHash(plumbing.CommitObject, []byte("tip"))
	limiter := testkit.Limiter(t, hostmap.Config{})
	o := &origin{T: t, limiter: limiter, gate: make(testkit.Gate)}
	server := testkit.HTTP2.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		defer o.peaks.Enter(r.Host)()
		o.gate.Wait(r)
		refs := packp.NewAdvRefs()
		refs.References["refs/heads/main"] = tip
		_ = refs.Encode(w)
	})
	o.url = server.URL
	roots := x509.NewCertPool()
	roots.AddCert(server.Certificate())
	defer gitclient.InstallProtocol("https", gitclient.Protocols["https"])

	base := http.DefaultTransport.(*http.Transport).Clone()
	base.TLSClientConfig = &tls.Config{RootCAs: roots}
	gitclient.InstallProtocol("https", githttp.NewClient(transport.Wrap(&http.Client{Transport: base}, limiter)))

	list := func(url string, options *git.ListOptions) error {
		refs, err := git.NewRemote(nil, &gitconfig.RemoteConfig{URLs: []string{url}}).ListContext(t.Context(), options)
		if err == nil && (len(refs) != 1 || refs[0].Hash() != tip) {
			return fmt.Errorf("references %v", refs)
		}
		return err
	}
	o.crowd(perHost, func(url string) error { return list(url, &git.ListOptions{}) })

	// This is the mistake: go-git's own TLS options need a bare transport.
	bundle := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	err := list(server.URL, &git.ListOptions{CABundle: bundle})
	if err == nil || !strings.Contains(err.Error(), "*http.Transport") {
		t.Errorf("error = %v", err)
	}
}
