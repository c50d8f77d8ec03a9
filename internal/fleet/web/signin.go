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
	// stateCookie and nextCookie last while a browser is at the provider.
	stateCookie = "ingot-state"
	nextCookie  = "ingot-next"
	signInTime  = 15 * time.Minute
)

// cookieName keeps a neighbouring site from planting a cookie, where browsers allow that.
func (s *site) cookieName(name string) string {
	if s.secure {
		return "__Host-" + name
	}
	return name
}

// setCookie deletes it if the value is empty.
func (s *site) setCookie(v *visit, name, value string, expires time.Time) {
	cookie := &http.Cookie{
		Name: s.cookieName(name), Value: base64.RawURLEncoding.EncodeToString([]byte(value)),
		Path: "/", Expires: expires, Secure: s.secure, HttpOnly: true, SameSite: http.SameSiteLaxMode,
	}
	if value == "" {
		cookie.MaxAge = -1
	}
	http.SetCookie(v.w, cookie)
}

func (s *site) cookie(v *visit, name string) string {
	cookie, err := v.r.Cookie(s.cookieName(name))
	if err != nil {
		return ""
	}
	value, err := base64.RawURLEncoding.DecodeString(cookie.Value)
	if err != nil || !isVisible(string(value)) {
		return ""
	}
	return string(value)
}

func isVisible(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' })
}

// local returns a path that no browser takes for another site's, or else "/". Browsers read \ as /, and skip tabs and line feeds.
func local(path string) string {
	if !strings.HasPrefix(path, "/") ||
		strings.HasPrefix(path, "//") || strings.Contains(path, `\`) || !isVisible(path) || len(path) > 2000 {
		return "/"
	}
	return path
}

type signInView struct {
	frame
	Provider, Next, Problem string
}

func (s *site) signInPage(v *visit) error { return s.showSignIn(v, v.query.Get("next"), nil) }

// showSignIn keeps the form for tokens whatever has failed, as that is an admin's way to repair it.
func (s *site) showSignIn(v *visit, next string, failure error) error {
	view := signInView{frame: v.frame("Sign in", ""), Next: local(next)}
	status := http.StatusOK
	provider, err := s.Doorkeeper.Provider(v.ctx)
	view.Provider = provider
	if failure == nil {
		failure = err
	}
	if failure != nil {
		trouble := s.troubleOf(v, failure)
		view.Problem = trouble.Message
		status = trouble.Status
	}
	return v.render(status, "signin", view)
}

func (s *site) signInWithToken(v *visit) error {
	session, err := s.Doorkeeper.WithToken(v.ctx, strings.TrimSpace(v.r.PostFormValue("token")))
	return s.admit(v, session, v.r.PostFormValue("next"), err)
}

func (s *site) beginSignIn(v *visit) error {
	next := local(v.query.Get("next"))
	location, state, err := s.Doorkeeper.Begin(v.ctx)
	if err != nil {
		return s.showSignIn(v, next, err)
	}
	s.setCookie(v, stateCookie, state, time.Now().Add(signInTime))
	s.setCookie(v, nextCookie, next, time.Now().Add(signInTime))
	return v.redirect(location)
}

func (s *site) finishSignIn(v *visit) error {
	state := s.cookie(v, stateCookie)
	next := s.cookie(v, nextCookie)
	s.setCookie(v, stateCookie, "", time.Time{})
	s.setCookie(v, nextCookie, "", time.Time{})
	if state == "" {
		return s.showSignIn(v, next,
			refuse(connect.CodeInvalidArgument, "this sign-in has expired, or began elsewhere; start again at "+s.URL))
	}
	session, err := s.Doorkeeper.Finish(v.ctx, state, v.query)
	return s.admit(v, session, next, err)
}

func (s *site) admit(v *visit, session Session, next string, failure error) error {
	if failure != nil {
		return s.showSignIn(v, next, failure)
	}
	s.setCookie(v, sessionCookie, session.Value, session.Expires)
	return v.redirect(local(next))
}

func (s *site) signOut(v *visit) error {
	if session := s.cookie(v, sessionCookie); session != "" {
		if err := s.Doorkeeper.End(v.ctx, session); err != nil {
			return err
		}
	}
	s.setCookie(v, sessionCookie, "", time.Time{})
	return v.redirect("/sign-in")
}
