// Package api is the server's interface: its routes, their messages, and a client.
//
// The routes and JSON names here are a promise: a field may be added, but none may change.
package api

import (
	"encoding/json"
	"net/http"
	"reflect"
	"slices"
	"strings"
)

// Protocol is the version of what agents and the server say to each other. It changes only if an older agent would do wrong.
const Protocol = 3

// MaxMessage bounds a request. Blobs travel apart.
const MaxMessage = 16 << 20

// Role is a kind of bearer.
type Role string

// The roles of tokens, and then those of credentials that the server hands out by itself.
const (
	Admin  Role = "admin"
	Member Role = "member"
	Reader Role = "read-only"
	// Registrar lets an agent join a pool.
	Registrar Role = "agent"

	Agent  Role = "registered agent"
	Worker Role = "job"
)

// Route is one thing that a server answers.
type Route struct {
	Verb, Path, Purpose string
	// Roles is empty for what anyone may ask.
	Roles []Role
	// Request and Response are nil for a route that is no Connect procedure.
	Request, Response reflect.Type
}

// Routes has them all. Beside them, a server has only its web page.
var Routes []*Route

func route(verb, path, purpose string, roles ...Role) *Route {
	r := &Route{Verb: verb, Path: path, Purpose: purpose, Roles: roles}
	Routes = append(Routes, r)
	return r
}

// Has reports whether a path is the API's. All others are the web page's, and no promise.
func Has(path string) bool {
	return path == Health.Path || path == Metrics.Path ||
		slices.ContainsFunc([]string{"/ingot.v1.", "/v1/", "/hooks/", "/.well-known/"}, func(prefix string) bool {
			return strings.HasPrefix(path, prefix)
		})
}

// Method is a unary Connect procedure. One that waits for news is asked again when it has answered.
type Method[Request, Response any] struct{ *Route }

func method[Request, Response any](name, purpose string, roles ...Role) Method[Request, Response] {
	r := route(http.MethodPost, "/ingot.v1."+name, purpose, slices.Clone(roles)...)
	r.Request = reflect.TypeFor[Request]()
	r.Response = reflect.TypeFor[Response]()
	return Method[Request, Response]{r}
}

// The routes.
var (
	Health = route(http.MethodGet, "/healthz",
		"Answers 200 while the database does and the server has room, and else 503 with the cause.")
	Keys = route(http.MethodGet, "/v1/keys.pem",
		"The public keys of the server, and of the agents that are not revoked; with `?pool=`, of one pool's.")
	Metrics = route(http.MethodGet, "/metrics", "For Prometheus. A read-only token must be for all projects.", Admin,
		Reader)
	GetBlob = route(http.MethodGet, "/v1/blobs/{digest}",
		"A blob of the bearer's project, or of `?project=`. A job gets only its own, and an agent only releases.",
		Admin, Member, Reader, Agent, Worker)
	PutBlob      = route(http.MethodPut, "/v1/blobs/{digest}", "Stores a blob likewise.", Admin, Member, Worker)
	Identify     = method[None, Token]("RunService/Identify", "Describes the bearer's token.", Admin, Member, Reader)
	MissingBlobs = method[Digests, Digests]("BlobService/Missing", "Says which blobs have to be sent.", Admin, Member,
		Worker)
	Submit = method[Submission, Accepted]("RunService/Submit", "Starts a run, or lists its mistakes.", Admin, Member)
	GetRun = method[RunRef, RunDetail]("RunService/Get", "Describes a run.", Admin, Member, Reader)
	Follow = method[Cursor, EventPage]("RunService/Follow", "Waits for the events after a cursor.", Admin, Member, Reader)
	Cancel = method[RunRef, None]("RunService/Cancel", "Stops a run.", Admin, Member)
	Rerun  = method[RerunRequest, Accepted]("RunService/Rerun", "Starts a run in which the jobs that passed stand.",
		Admin, Member)

	View = method[None, Viewer]("RunService/View", "Lists the bearer's projects, and its role in each.", Admin,
		Member, Reader)
	GetForm = method[GitRef, StartForm]("RunService/Form", "Describes what a manual run of a branch or a tag takes.",
		Admin, Member)
	Start = method[StartRequest, Accepted]("RunService/Start",
		"Starts a manual run of a branch or a tag, or lists its mistakes.", Admin, Member)
	Decide = method[Decision, None]("RunService/Decide", "Approves or rejects a fork's run, or a deployment.",
		Admin, Member)
	ListEnvironments = method[ProjectRef, List[EnvironmentState]]("DeployService/ListEnvironments",
		"Lists environments, and what is in each.", Admin, Member, Reader)
	ListDeployments = method[DeploymentFilter, List[Deployment]]("DeployService/ListDeployments",
		"The 50 deployments that were last asked for. `ListEnvironments` says which are current.", Admin, Member,
		Reader)
	Deploy = method[DeployRequest, Accepted]("DeployService/Deploy",
		"Promotes or rolls back, and builds nothing.", Admin, Member)

	Register = method[Registration, Identity]("AgentService/Register", "Joins the token's pool.", Registrar)
	Rotate   = method[None, Identity]("AgentService/Rotate",
		"Gives a new credential. The old one ends when that is first used.", Agent)
	Poll  = method[Profile, PollResponse]("AgentService/Poll", "Says what the agent has, and waits for a job.", Agent)
	Leave = method[LeaveRequest, None]("AgentService/Leave", "Says why the agent goes offline.", Agent)

	Report   = method[Progress, ProgressResponse]("JobService/Report", "Adds events, and renews the lease.", Worker)
	Complete = method[Completion, None]("JobService/Complete", "Hands in the outcome.", Worker)
	Release  = method[LeaveRequest, None]("JobService/Release",
		"Ends the lease. A job without an outcome is requeued or lost.", Worker)
	GetEntry = method[CacheEntry, CacheEntry]("JobService/GetEntry",
		"Reads a step or a cache mount of the job's project and scope.", Worker)
	PutEntry = method[CacheEntry, None]("JobService/PutEntry", "Writes one.", Worker)

	ListPools = method[None, List[Pool]]("AdminService/ListPools",
		"Lists the pools that serve the bearer's projects.", Admin, Member, Reader)
	PutPool      = method[Pool, None]("AdminService/PutPool", "Creates or replaces a pool.", Admin)
	ListProjects = method[None, List[Project]]("AdminService/ListProjects", "Lists projects.", Admin)
	PutProject   = method[Project, None]("AdminService/PutProject", "Creates or replaces a project.", Admin)
	ListAgents   = method[None, List[AgentState]]("AdminService/ListAgents", "Lists the agents of those pools.",
		Admin, Member, Reader)
	DrainAgent  = method[NameRef, None]("AdminService/DrainAgent", "Has an agent end its jobs, and exit.", Admin)
	RetireAgent = method[NameRef, None]("AdminService/RetireAgent",
		"Ends an agent's credential and its jobs. Its key stays trusted.", Admin)
	RevokeAgent = method[NameRef, None]("AdminService/RevokeAgent",
		"Also ends the trust in its key, and empties the cache.", Admin)
	ListTokens  = method[None, List[Token]]("AdminService/ListTokens", "Lists tokens, without their values.", Admin)
	CreateToken = method[Token, Token]("AdminService/CreateToken", "Makes a token. Its value is shown only here.",
		Admin)
	RevokeToken   = method[NameRef, None]("AdminService/RevokeToken", "Deletes a token.", Admin)
	ListVariables = method[ProjectRef, List[Variable]]("AdminService/ListVariables",
		"Lists vars, and the names of secrets.", Admin, Member, Reader)
	PutVariable    = method[Variable, None]("AdminService/PutVariable", "Sets a var or a secret.", Admin)
	DeleteVariable = method[Variable, None]("AdminService/DeleteVariable", "Removes one.", Admin)
	ListAudit      = method[Cursor, List[AuditEntry]]("AdminService/ListAudit",
		"Up to 1,000 entries of the audit log after a cursor.", Admin)
	PublishRelease = method[SignedRelease, None]("AdminService/PublishRelease",
		"Offers agents a binary that has been stored in the project `.releases`.", Admin)

	ListRepositories = method[None, List[Repository]]("AdminService/ListRepositories",
		"Lists the repositories that are connected.", Admin)
	Connect = method[Repository, None]("AdminService/Connect",
		"Connects a repository and creates its webhook, or replaces the connection's settings.", Admin)
	Disconnect = method[ProjectRef, None]("AdminService/Disconnect",
		"Removes a project's connection and its webhook.", Admin)
	PutEnvironment = method[Environment, None]("AdminService/PutEnvironment",
		"Creates or replaces an environment's rules.", Admin)
	DeleteEnvironment = method[EnvironmentRef, None]("AdminService/DeleteEnvironment",
		"Removes an environment, with its secrets and vars.", Admin)
	ListGrants  = method[None, List[Grant]]("AdminService/ListGrants", "Lists the roles of users.", Admin)
	PutGrant    = method[Grant, None]("AdminService/PutGrant", "Gives a role.", Admin)
	DeleteGrant = method[Grant, None]("AdminService/DeleteGrant", "Takes a role away.", Admin)
	ForgetUser  = method[NameRef, None]("AdminService/ForgetUser",
		"Signs a user out, and frees the name for another account.", Admin)
	PutSignIn      = method[SignIn, None]("AdminService/PutSignIn", "Sets who vouches for users.", Admin)
	RotateIdentity = method[Rotation, None]("AdminService/RotateIdentity", "Replaces the key that signs id-tokens.",
		Admin)

	Hook         = route(http.MethodPost, "/hooks/{id}", "Takes a forge's webhook, if its signature holds.")
	Discovery    = route(http.MethodGet, "/.well-known/openid-configuration", "Describes the issuer of id-tokens.")
	IdentityKeys = route(http.MethodGet, "/.well-known/jwks.json", "The keys of id-tokens.")
)

// Codec is Connect's JSON, for messages that are plain structs.
type Codec struct{}

// Name makes the content type application/json.
func (Codec) Name() string { return "json" }

// Marshal implements connect.Codec.
func (Codec) Marshal(message any) ([]byte, error) { return json.Marshal(message) }

// Unmarshal implements connect.Codec.
func (Codec) Unmarshal(data []byte, message any) error { return json.Unmarshal(data, message) }

// CharsetCodec is Codec for the callers whose content type names the charset.
type CharsetCodec struct{ Codec }

// Name implements connect.Codec.
func (CharsetCodec) Name() string { return "json; charset=utf-8" }
