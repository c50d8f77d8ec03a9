package server

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"mime"
	"net/http"
	"strings"

	"connectrpc.com/connect"
	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/server/queue"
	"github.com/ingot-ci/ingot/internal/fleet/server/results"
	"github.com/ingot-ci/ingot/internal/fleet/servertest"
	"github.com/ingot-ci/ingot/internal/store/archive"
	"github.com/ingot-ci/ingot/job"
)

// bundle uploads files as PATH=CONTENT, in a folder `out`.
func (f *fixture) bundle(lease *servertest.Lease, kinds []string, files ...string) *job.Bundle {
	f.Helper()
	var packed bytes.Buffer
	out := archive.NewWriter(&packed)
	entries := []archive.Entry{{Path: "out", Mode: fs.ModeDir | 0o755}}
	must(f, out.Add(entries[0]))
	for _, file := range files {
		name, content, _ := strings.Cut(file, "=")
		entry := archive.Entry{
			Path:   "out/" + name,
			Mode:   0o644,
			Size:   int64(len(content)),
			Digest: digest.FromString(content),
			Kinds:  kinds,
		}
		must(f, out.Add(entry))
		must(f, failure(io.WriteString(out, content)))
		entries = append(entries, entry)
	}
	must(f, out.Close())
	data, _ := json.Marshal(entries)
	tar, err := lease.Upload(f.ctx, packed.Bytes())
	must(f, err)
	listing, err := lease.Upload(f.ctx, data)
	must(f, err)
	return &job.Bundle{Archive: *tar, Listing: *listing}
}

var _ = add("AJobShowsItsFilesTestsAndProvenance", func(f *fixture) {
	agent := f.start().agent(queue.DefaultPool, "one")
	ref := jobRef(f.submit("  a: {run: x}\n"), "a")
	lease := f.take(agent, "a")
	f.equal(fmt.Sprint(call(f, f.admin, api.ListFiles, api.FileFilter{JobRef: ref}).Total,
		call(f, f.admin, api.GetProvenance, ref).Execution), "0 <nil>")
	end, err := lease.Sign(f.ctx, job.Failed)
	must(f, err)
	const odd = "a\"; b\r\n<é>.html"
	files := []string{odd + "=<script>", "empty="}
	for i := range results.FilesPerPage {
		files = append(files, fmt.Sprint(i, "=x"))
	}
	result := &end.Outcome.Result
	result.Artifacts = f.bundle(lease, nil, files...)
	result.Reports = f.bundle(lease, []string{"junit"}, "notes.txt=no report", "torn.xml=<testsuite>",
		`unit.xml=<testsuite><testcase name="good"/><testcase name="idle"><skipped/></testcase><testcase name="&lt;b>"><failure message="1 is not 2"/></testcase></testsuite>`)
	f.complete(lease.Client, end)
	f.ends(ref.Run, job.Failed)

	first := call(f, f.admin, api.ListFiles, api.FileFilter{JobRef: ref})
	rest := call(f, f.admin, api.ListFiles, api.FileFilter{JobRef: ref, Skip: results.FilesPerPage})
	f.equal(fmt.Sprint(first.Total, first.Bytes, len(first.Files), len(rest.Files), rest.Files[1].Path),
		"502 508 500 2out/499")
	f.equal(fmt.Sprint(call(f, f.admin, api.ListFiles, api.FileFilter{JobRef: ref, Reports: true}).Files[0].Kinds),
		"[junit]")
	request, err := http.NewRequestWithContext(f.ctx, http.MethodGet,
		f.admin.Server()+api.DownloadFile.Path+"?"+with(ref.Query(), "path", "out/"+odd).Encode(), nil)
	must(f, err)
	response, err := f.admin.Do(request)
	must(f, err)
	defer response.Body.Close()
	content, _ := io.ReadAll(response.Body)
	disposition, parameters, _ := mime.ParseMediaType(response.Header.Get("Content-Disposition"))
	f.equal(fmt.Sprintln(response.Header.Get("Content-Type"), disposition, parameters["filename"], string(content)),
		"application/octet-stream attachment a\"; b <é>.html <script>\n")
	f.equal(f.download(api.DownloadFile, with(ref.Query(), "path", "out/empty")), "")
	f.equal(digest.FromString(f.download(api.DownloadFile, with(ref.Query(), "reports", "true"))).String(),
		result.Reports.Archive.Digest.String())
	for _, path := range []string{"out", "../out/empty", "out/unit.xml"} {
		f.refused(failure(f.admin.Open(f.ctx, api.DownloadFile, "", with(ref.Query(), "path", path), nil)),
			connect.CodeNotFound, "have no file")
	}

	tests := call(f, f.admin, api.GetTests, ref)
	f.equal(fmt.Sprintf("%d %d %d %v %.27s", tests.Total, tests.Failed, tests.Skipped, tests.Failures, tests.Problem),
		"3 1 1 [{<b> 1 is not 2}] out/torn.xml cannot be read")
	must(f, f.server.db.Blobs().Delete(f.ctx, "shop", result.Reports.Listing.Digest))
	f.equal(fmt.Sprint(call(f, f.admin, api.GetTests, ref).Problem,
		call(f, f.admin, api.ListFiles, api.FileFilter{JobRef: ref, Reports: true}).Expired),
		"the reports have expiredtrue")

	verdict := func(ref api.JobRef) string {
		p := call(f, f.admin, api.GetProvenance, ref)
		return fmt.Sprint(p.Execution.Name, " ", p.Signer, " ", p.Verified, " ", p.Problem)
	}
	f.equal(verdict(ref), "a one true ")
	envelope := f.download(api.DownloadEnvelope, ref.Query())
	f.equal(digest.FromString(envelope).String(), result.Evidence[0].Digest.String())

	// An agent hands in a statement that is not its job's, and then one whose signature is spoilt.
	for want, text := range map[string]string{
		"a one false it is the statement of another job": envelope,
		"a  false its signature does not hold":           strings.Replace(envelope, `"sig":"`, `"sig":"AAAA`, 1),
	} {
		run := f.submit("  b: {run: y}\n")
		lease = f.take(agent, "b")
		end, err = lease.Sign(f.ctx, job.Failed)
		must(f, err)
		blob, err := lease.Upload(f.ctx, []byte(text))
		must(f, err)
		end.Outcome.Result.Evidence[0] = *blob
		f.complete(lease.Client, end)
		must(f, failure(servertest.Follow(f.ctx, f.admin, run, func(api.Event) bool { return false })))
		f.equal(verdict(jobRef(run, "b")), want)
	}
	call(f, f.admin, api.RevokeAgent, api.NameRef{Name: "one"})
	f.equal(verdict(ref), "a one false its agent has been revoked")
})
