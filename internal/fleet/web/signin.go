package web

import (
	"encoding/base64"
	"net/http"
	"strings"
	"time"

	"connectrpc.com/connect"
)

const (
	sessionCookie = "ingot-session"
	// stateCookie and nextCookie hold the sign-in's state, and the page to return to, while the browser is at the
	// identity provider. They last for signInTime.
	stateCookie = "ingot-state"
	nextCookie  = "ingot-next"
	signInTime  = 15 * time.Minute
)

// cookieName returns the full name of a cookie. Over HTTPS, its prefix keeps a neighbouring site from planting the
// cookie.
func (s *site) cookieName(name string) string {
	if s.secure {
		return "__Host-" + name
	}
	return name
}

// setCookie sets a cookie, or deletes it if the value is empty.
func (s *site) setCookie(req *request, name, value string, expires time.Time) {
	cookie := &http.Cookie{
		Name:     s.cookieName(name),
		Value:    base64.RawURLEncoding.EncodeToString([]byte(value)),
		Path:     "/",
		Expires:  expires,
		Secure:   s.secure,
		HttpOnly: true,
		SameSite: http.SameSiteLaxMode,
	}
	if value == "" {
		cookie.MaxAge = -1
	}
	http.SetCookie(req.writer, cookie)
}

// cookie returns the value of a cookie, or "" if the cookie is missing or malformed.
func (s *site) cookie(req *request, name string) string {
	cookie, err := req.raw.Cookie(s.cookieName(name))
	if err != nil {
		return ""
	}
	value, err := base64.RawURLEncoding.DecodeString(cookie.Value)
	if err != nil || !isPrintableASCII(string(value)) {
		return ""
	}
	return string(value)
}

func isPrintableASCII(text string) bool {
	return !strings.ContainsFunc(text, func(char rune) bool { return char < ' ' || char > '~' })
}

// localPath returns a path that is safe to redirect to: the given path if no browser would take it for the address of
// another site, and otherwise "/". Browsers read a backslash as a slash, and skip tabs and line feeds.
func localPath(path string) string {
	const maxLength = 2000
	if !strings.HasPrefix(path, "/") || strings.HasPrefix(path, "//") {
		return "/"
	}
	if strings.Contains(path, `\`) || !isPrintableASCII(path) || len(path) > maxLength {
		return "/"
	}
	return path
}

type signInView struct {
	layout
	// Provider names the identity provider. It is empty if users sign in with tokens only.
	Provider string
	// Next is the page to go to after signing in.
	Next string
	// Problem says why a sign-in has failed.
	Problem string
}

func (s *site) signInPage(req *request) error { return s.showSignIn(req, req.query.Get("next"), nil) }

// showSignIn shows the sign-in page, with the failure of a sign-in if there is one. The page offers the form for
// tokens whatever has failed, as an admin needs it to repair the provider's settings.
func (s *site) showSignIn(req *request, next string, failure error) error {
	provider, providerErr := s.Authenticator.Provider(req.ctx)
	if failure == nil {
		failure = providerErr
	}
	view := signInView{layout: req.layout("Sign in", ""), Provider: provider, Next: localPath(next)}
	if failure == nil {
		return req.show("signin", view)
	}
	described := s.describeError(req, failure)
	view.Problem = described.Message
	return req.render(described.Status, "signin", view)
}

func (s *site) signInWithToken(req *request) error {
	next := req.raw.PostFormValue("next")
	token := strings.TrimSpace(req.raw.PostFormValue("token"))
	session, err := s.Authenticator.WithToken(req.ctx, token)
	if err != nil {
		return s.showSignIn(req, next, err)
	}
	return s.startSession(req, session, next)
}

// beginSignIn sends the browser to the identity provider.
func (s *site) beginSignIn(req *request) error {
	next := localPath(req.query.Get("next"))
	location, state, err := s.Authenticator.Begin(req.ctx)
	if err != nil {
		return s.showSignIn(req, next, err)
	}
	s.setCookie(req, stateCookie, state, time.Now().Add(signInTime))
	s.setCookie(req, nextCookie, next, time.Now().Add(signInTime))
	return req.redirect(location)
}

// finishSignIn handles the browser's return from the identity provider.
func (s *site) finishSignIn(req *request) error {
	state := s.cookie(req, stateCookie)
	next := s.cookie(req, nextCookie)
	s.setCookie(req, stateCookie, "", time.Time{})
	s.setCookie(req, nextCookie, "", time.Time{})
	if state == "" {
		message := "this sign-in has expired, or began elsewhere; start again at " + s.URL
		return s.showSignIn(req, next, userError(connect.CodeInvalidArgument, message))
	}
	session, err := s.Authenticator.Finish(req.ctx, state, req.query)
	if err != nil {
		return s.showSignIn(req, next, err)
	}
	return s.startSession(req, session, next)
}

// startSession stores a session in the browser, and redirects to the page that the user had asked for.
func (s *site) startSession(req *request, session Session, next string) error {
	s.setCookie(req, sessionCookie, session.Value, session.Expires)
	return req.redirect(localPath(next))
}

func (s *site) signOut(req *request) error {
	if session := s.cookie(req, sessionCookie); session != "" {
		if err := s.Authenticator.End(req.ctx, session); err != nil {
			return err
		}
	}
	s.setCookie(req, sessionCookie, "", time.Time{})
	return req.redirect("/sign-in")
}
