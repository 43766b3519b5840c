package interop

import (
	"io"
	"net/http"
	"strconv"
	"testing"

	"github.com/google/go-github/v93/github"
)

func TestGitHubPipesAssetsIntoAnotherRelease(t *testing.T) {
	runHeld(t, func(h *heldRun) {
		const assets = 2 * perHost
		store, fill := newBlobStore(assets), quorum(perHost)
		server := h.serve(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPost {
				store.upload(w, r, r.URL.Query().Get("name"))
				_, _ = io.WriteString(w, "{}")
			} else {
				fill(r.Context())
				store.download(w, r)
			}
		})
		base := server.URL + "/"
		client, err := github.NewClient(github.WithURLs(&base, &base), github.WithTransport(h.client(server).Transport))
		must(h, err)
		release := &github.RepositoryRelease{UploadURL: base + "repos/owner/mirror/releases/1/assets"}

		h.together(assets, func(i int) error {
			asset, _, err := client.Repositories.DownloadReleaseAsset(h.ctx, "owner", "project", int64(i), nil)
			if err != nil {
				return err
			}
			defer asset.Close()
			options := &github.UploadOptions{Name: strconv.Itoa(i)}
			_, _, err = client.Repositories.UploadReleaseAssetFromRelease(h.ctx, release, options, asset, blobSize)
			return err
		})()
		store.check(h)
		h.checkPeaks(perHost)
	})
}
