package interop

import (
	"net/http"
	"path"
	"strconv"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"

	"github.com/hostlimit/hostlimit/hostmap"
	"github.com/hostlimit/hostlimit/internal/testkit"
)

// GetObject sends nothing until the object is read. So each upload holds a slot first, and
// its body then asks for another.
func TestMinIOPipesGetObjectIntoPutObject(t *testing.T) {
	runHeld(t, func(h *heldRun) {
		const objects = 2 * perHost
		store, fill := newBlobStore(objects), quorum(perHost)
		server := h.serve(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("ETag", `"1"`)
			if r.Method == http.MethodPut {
				fill(r.Context())
				store.upload(w, r, path.Base(r.URL.Path))
			} else {
				store.download(w, r)
			}
		})
		client, err := minio.New(server.Listener.Addr().String(), &minio.Options{
			Transport: h.client(server).Transport, Secure: h.protocol == testkit.HTTP2, Region: "local", MaxRetries: 1,
		})
		must(h, err)

		// The pause puts every upload ahead of the first download.
		h.limiter.Pause(hostmap.Key(server.URL), time.Hour)
		wait := h.together(objects, func(i int) error {
			object, err := client.GetObject(h.ctx, "originals", strconv.Itoa(i), minio.GetObjectOptions{})
			if err != nil {
				return err
			}
			defer object.Close()
			unsigned := minio.PutObjectOptions{DisableContentSha256: true} // The store cannot decode signed chunks.
			_, err = client.PutObject(h.ctx, "copies", strconv.Itoa(i), object, blobSize, unsigned)
			return err
		})
		testkit.AwaitSlots(h, h.limiter, 0, objects)
		h.limiter.Resume(hostmap.Key(server.URL))
		wait()
		store.check(h)
		h.checkPeaks(perHost)
	})
}
