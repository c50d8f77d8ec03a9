// Package admindb has the stores of what admins set up: settings, projects and their variables, tokens, users
// and their sessions, pools and agents. It also has the audit log.
//
// Package database hands the stores out, and defines their tables and the errors ErrNotFound and ErrFenced.
package admindb
