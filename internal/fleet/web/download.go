package web

import (
	"cmp"
	"io"
	"mime"
	"net/http"
	"path"
	"strconv"
	"strings"
	"unicode"

	"github.com/ingot-ci/ingot/internal/fleet/api"
)

// download sends a job's log, statement, artifacts or reports. A job controls their content, so the headers keep
// any browser from showing or running it.
func download(req *request) error {
	route := api.DownloadFile
	query := req.jobRef().Query()
	name := req.jobRef().Job
	kind := req.query.Get("what")
	switch kind {
	case "log":
		route = api.DownloadLog
		name += ".log"
		query.Set("part", req.query.Get("part"))
	case "statement":
		route = api.DownloadEnvelope
		name += ".dsse.json"
	case "artifacts", "reports":
		query.Set("reports", strconv.FormatBool(kind == "reports"))
		name += "-" + kind + ".tar"
		if oneFile := req.query.Get("path"); oneFile != "" {
			name = path.Base(oneFile)
			query.Set("path", oneFile)
		}
	default:
		return notFound(req)
	}
	content, err := req.client.Open(req.ctx, route, "", query, nil)
	if err != nil {
		return err
	}
	defer content.Close()

	disposition := mime.FormatMediaType("attachment", map[string]string{"filename": safeFileName(name)})
	header := req.writer.Header()
	header.Set("Content-Type", "application/octet-stream")
	header.Set("Content-Security-Policy", "sandbox; default-src 'none'; frame-ancestors 'none'")
	header.Set("Content-Disposition", disposition)
	if _, err := io.Copy(req.writer, content); err != nil {
		// This panic breaks the connection. Otherwise a truncated file would look complete.
		panic(http.ErrAbortHandler)
	}
	return nil
}

// safeFileName replaces the characters that are not printable, or that some system forbids in the name of a file.
func safeFileName(name string) string {
	name = strings.Map(func(char rune) rune {
		if !unicode.IsPrint(char) || strings.ContainsRune(`/\:*?"<>|`, char) {
			return '_'
		}
		return char
	}, name)
	return cmp.Or(name, "download")
}
