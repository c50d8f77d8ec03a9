package api

import "net/url"

// RunPage returns the path of a run's web page.
func RunPage(run string) string { return "/runs/" + url.PathEscape(run) }

// JobPage returns the path of a job's web page. The job's name is in the query, as browsers and proxies tidy paths.
func JobPage(run, job string) string {
	return RunPage(run) + "/job?" + url.Values{"name": {job}}.Encode()
}
