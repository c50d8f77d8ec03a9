package api

// Grant gives a role to those who sign in.
type Grant struct {
	// User is a name, *@DOMAIN or group:NAME.
	User string `json:"user"`
	Role Role   `json:"role"`
	// Project is empty for all, which a member cannot have.
	Project string `json:"project,omitempty"`
}

// SignIn says who vouches for the users of the web page.
type SignIn struct {
	// Provider is oidc, github, gitlab or gitea, or empty for tokens alone.
	Provider string `json:"provider"`
	URL      string `json:"url,omitempty"`
	ClientID string `json:"client_id,omitempty"`
	// Secret is write-only.
	Secret string `json:"secret,omitempty"`
}

// Viewer is a bearer, and what it may see.
type Viewer struct {
	Name string `json:"name"`
	// Everywhere is its role in all projects, or empty.
	Everywhere Role         `json:"everywhere,omitempty"`
	Projects   []Membership `json:"projects"`
}

// Membership is a bearer's role in a project.
type Membership struct {
	Project string `json:"project"`
	Role    Role   `json:"role"`
	// Repository is the URL of the one that is connected, or empty. Trouble is as there.
	Repository string `json:"repository,omitempty"`
	Trouble    string `json:"trouble,omitempty"`
}

// Rotation replaces the key that signs id-tokens.
type Rotation struct {
	// Discard also withdraws all earlier keys, and so the tokens that are out.
	Discard bool `json:"discard,omitempty"`
}
