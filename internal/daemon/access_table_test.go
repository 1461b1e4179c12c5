package daemon_test

// The kinds of caller that an operation may be open to, beside admins.
const (
	adminsOnly = ""
	everyone   = "member auditor agent"
	people     = "member auditor"
	workers    = "member agent"
	members    = "member"
	auditors   = "auditor"
)

// An accessRow says who may use one operation, and where it shows.
type accessRow struct {
	operation string
	openTo    string
	// tool is the built-in tool whose limits and rules bind the operation. With a
	// leading "=", only a rule that spells that name out binds it outside MCP.
	tool string
	// views are each a surface and then a request, with a body if it needs one:
	//
	//	rest METHOD PATH [BODY]    page PATH    form PATH    event NAME    tool NAME [ARGUMENTS]
	//
	// Whatever a request names does not exist, so letting it in changes nothing.
	views []string
}

func row(operation, openTo, tool string, views ...string) accessRow {
	return accessRow{operation: operation, openTo: openTo, tool: tool, views: views}
}

// accessTable has every operation, route, page, form, event and built-in tool.
// An operation without views is only a part of pages, which others decide.
var accessTable = []accessRow{
	row("describe the daemon", everyone, "", "rest GET /status", "rest GET /openapi.json", "rest GET /events", "page /settings"),
	row("read the metrics", auditors, "", "metrics"),
	row("back up the database", adminsOnly, "", "rest GET /backup"),
	row("restore the database", adminsOnly, "", "rest POST /restore not a backup"),
	row("rotate the master key", adminsOnly, "", "rest POST /vault/rotate"),

	row("list servers", everyone, "=list_servers", "tool list_servers", "rest GET /servers", "event servers.changed", "page /servers"),
	row("describe a server", everyone, "=list_servers", "rest GET /servers/{name}", "page /servers/{name}"),
	row("read a server's entry", everyone, "=list_servers", "rest GET /servers/{name}/entry"),
	row("edit a server's entry", adminsOnly, "", "rest PATCH /servers/{name}/entry", "form /servers/{name}/edit"),
	row("read a server's log", auditors, "", "rest GET /servers/{name}/logs"),
	row("add a server", members, "", "rest POST /servers", "form /servers"),
	row("propose a server", workers, "add_server", "tool add_server"),
	row("import servers", adminsOnly, "", "rest POST /import", "page /import", "form /import"),
	row("remove a server", adminsOnly, "", "rest DELETE /servers/{name}", "form /servers/{name}/remove"),
	row("enable a server", adminsOnly, "", "rest POST /servers/{name}/enable", "form /servers/{name}/enable"),
	row("disable a server", adminsOnly, "", "rest POST /servers/{name}/disable", "form /servers/{name}/disable"),
	row("restart a server", adminsOnly, "", "rest POST /servers/{name}/restart", "form /servers/{name}/restart"),

	row("link a team's Patchbay", adminsOnly, "", "rest PUT /link", "page /settings/team", "form /settings/team"),
	row("unlink a team's Patchbay", adminsOnly, "", "rest DELETE /link", "form /settings/team/unlink"),
	row("list reviews", adminsOnly, "", "rest GET /reviews"),
	row("review a server", adminsOnly, "", "rest GET /servers/{name}/diff"),
	row("name what awaits review", auditors, "", "event reviews.changed"),
	row("inspect a server", adminsOnly, "", "rest POST /servers/{name}/inspect", "form /review/{name}/inspect"),
	row("quarantine a server", adminsOnly, "", "rest POST /servers/{name}/quarantine", "form /servers/{name}/quarantine"),
	row("approve a server", adminsOnly, "", "rest POST /servers/{name}/approve", "form /review/{name}/approve/{digest}"),
	row("list held settings", auditors, ""),
	row("approve a template", adminsOnly, "", "rest POST /templates/{template}/approve", "form /review/template/{name}/approve/{digest}"),
	row("approve a provider", adminsOnly, "", "rest POST /providers/{name}/approve", "form /review/provider/{name}/approve/{digest}"),
	row("list parked calls", people, "", "rest GET /approvals", "event approvals.changed", "page /review"),
	row("answer a parked call", members, "", "rest POST /approvals/{id}/approve", "rest POST /approvals/{id}/deny",
		"form /approvals/{id}/approve", "form /approvals/{id}/deny"),

	row("list presets", everyone, "", "rest GET /integrations/presets"),
	row("list accounts", everyone, "", "rest GET /integrations/status", "page /integrations"),
	row("describe an account", everyone, "", "rest GET /auth/mcp/{server}/status"),
	row("save an account's keys", members, "", "rest POST /auth/mcp/{server}/connect", "form /integrations/{name}/connect"),
	row("confirm an account's keys", members, "", "rest POST /auth/mcp/{server}/confirm", "form /integrations/{name}/confirm"),
	row("delete an account's credentials", members, "", "rest DELETE /auth/mcp/{server}/disconnect", "form /integrations/{name}/disconnect"),
	row("begin a sign-in to a server", members, "", "rest POST /auth/mcp/{server}/login", "form /integrations/{name}/login"),
	row("finish a sign-in to a server", members, "", "rest POST /auth/mcp/{server}/login/finish"),

	row("list tools", everyone, "", "rest GET /tools", "rest GET /servers/{name}/tools", "page /tools"),
	row("search tools", everyone, "", "tool search_tools", "rest GET /search"),
	row("describe a tool", everyone, "", "tool describe_tool", "rest GET /tools/{name}", "page /tools/{name}"),
	row("call a tool", workers, "", "rest POST /tools/{name}/call", "form /tools/{name}"),
	row("relay through call_tool_read", everyone, "", "tool call_tool_read"),
	row("relay through call_tool_write", workers, "", "tool call_tool_write"),
	row("relay through call_tool_destructive", workers, "", "tool call_tool_destructive"),
	row("run a script", workers, "=run_script", "tool run_script"),
	row("forget what search has learned", workers, "", "rest DELETE /search/learned", "form /search/forget"),
	row("read more of a result", everyone, "", "tool read_result"),

	row("read the activity log", everyone, "", "rest GET /activity", "event activity.changed",
		"page /activity", "page /activity.jsonl", "page /activity.csv"),
	row("sum up the activity log", everyone, "", "page /{$}"),
	row("report on usage", everyone, "", "rest GET /usage", "page /usage", "page /usage.csv"),
	row("list budgets", everyone, "", "rest GET /budgets", "page /settings/budgets"),
	row("set a budget", adminsOnly, "", "rest PUT /budgets", "form /settings/budgets"),
	row("delete a budget", adminsOnly, "", "rest DELETE /budgets", "form /settings/budgets/delete"),
	row("name the latest client", everyone, ""),

	row("describe the caller", everyone, "=get_authenticated_user", "tool get_authenticated_user", "rest GET /me"),
	row("list users", auditors, "", "rest GET /users", "page /settings/users"),
	row("add a user", adminsOnly, "", "rest POST /users", "form /settings/users"),
	row("change a user's role", adminsOnly, "", "rest PATCH /users/{user}", "form /settings/users/{id}/role"),
	row("disable a user", adminsOnly, "", "rest POST /users/{user}/disable", "form /settings/users/{id}/disable"),
	row("enable a user", adminsOnly, "", "rest POST /users/{user}/enable", "form /settings/users/{id}/enable"),
	row("name everyone's workspaces", auditors, ""),
	row("delete a user", adminsOnly, "", "rest DELETE /users/{user}", "form /settings/users/{id}/delete"),
	row("list one's own organizations", everyone, "list_organizations", "tool list_organizations"),
	row("list organizations", everyone, "=list_organizations", "rest GET /orgs", "page /settings/organizations"),
	row("add an organization", adminsOnly, "", "rest POST /orgs", "form /settings/organizations"),
	row("delete an organization", adminsOnly, "", "rest DELETE /orgs/{org}", "form /settings/organizations/{name}/delete"),
	row("change an organization's members", adminsOnly, "", "rest PUT /orgs/{org}/members/{user}", "rest DELETE /orgs/{org}/members/{user}",
		"form /settings/organizations/{name}/add", "form /settings/organizations/{name}/remove"),
	row("check someone's access", people, "", "rest GET /access/check", "page /settings/access", "form /settings/access"),
	row("list tokens", people, "", "rest GET /tokens", "page /settings/tokens"),
	row("list profiles", people, ""),
	row("make a token", members, "", "rest POST /tokens", "form /settings/tokens"),
	row("revoke a token", members, "", "rest DELETE /tokens/{id}", "form /settings/tokens/{id}/revoke"),
	row("review a client's sign-in", members, "", "page /oauth/authorize"),
	row("answer a client's sign-in", members, "", "form /oauth/authorize"),
	row("revoke a client's tokens", members, "", "rest DELETE /tokens", "form /settings/tokens/revoke"),
	row("make a sign-in link", people, "", "rest POST /sign-in-links"),

	row("list templates", everyone, "list_templates", "tool list_templates", "rest GET /templates"),
	row("describe a template", everyone, "get_template", "tool get_template", "rest GET /templates/{template}"),
	row("put a template", adminsOnly, "", "rest PUT /templates/{template}"),
	row("delete a template", adminsOnly, "", "rest DELETE /templates/{template}"),

	row("list workspaces", everyone, "list_workspaces", "tool list_workspaces", "rest GET /workspaces", "event workspaces.changed", "page /workspaces"),
	row("describe a workspace", everyone, "get_workspace", "tool get_workspace", "rest GET /workspaces/{workspace}", "page /workspaces/{name}"),
	row("create a workspace", workers, "create_workspace", `tool create_workspace {"template":"missing"}`,
		`rest POST /workspaces {"template":"missing"}`, "form /workspaces?template=missing"),
	row("start a workspace", workers, "start_workspace", "tool start_workspace", "rest POST /workspaces/{workspace}/start",
		"form /workspaces/{name}/start"),
	row("stop a workspace", workers, "stop_workspace", "tool stop_workspace", "rest POST /workspaces/{workspace}/stop", "form /workspaces/{name}/stop"),
	row("delete a workspace", workers, "delete_workspace", "tool delete_workspace", "rest DELETE /workspaces/{workspace}",
		"form /workspaces/{name}/delete"),
	row("read a workspace's log", everyone, "workspace_logs", "tool workspace_logs", "rest GET /workspaces/{workspace}/logs"),
	row("follow a workspace's log", everyone, "workspace_logs", "rest GET /workspaces/{workspace}/logs/stream"),
	row("report on a task", workers, "report_task", "tool report_task", `rest PUT /workspaces/{workspace}/task {"summary":"s","state":"idle"}`),
	row("list a workspace's servers", everyone, "list_servers", "rest GET /workspaces/{workspace}/servers"),
	row("fetch into a workspace", workers, "workspace_fetch", "tool workspace_fetch", "rest POST /workspaces/{workspace}/fetch",
		"form /workspaces/{name}/fetch"),
	row("push a workspace", members, "", "rest POST /workspaces/{workspace}/push"),
	row("set a git credential", members, "", "rest PUT /git/credentials"),
	row("allow unconfined workspaces", adminsOnly, "", "rest PUT /drivers/local/unconfined"),
	row("describe the sandbox", everyone, "", "rest GET /sandbox"),

	row("list a directory", everyone, "workspace_ls", "tool workspace_ls", "rest GET /workspaces/{workspace}/ls"),
	row("read a file", everyone, "workspace_read_file", "tool workspace_read_file", "rest GET /workspaces/{workspace}/file?path=f"),
	row("write a file", workers, "workspace_write_file", "tool workspace_write_file", `rest PUT /workspaces/{workspace}/file {"path":"f","content":""}`),
	row("edit a file", workers, "workspace_edit_file", "tool workspace_edit_file",
		`rest PATCH /workspaces/{workspace}/file {"path":"f","old_text":"a","new_text":"b"}`),
	row("search files", everyone, "workspace_grep", "tool workspace_grep", "rest GET /workspaces/{workspace}/grep?pattern=a"),
	row("find files", everyone, "workspace_glob", "tool workspace_glob", "rest GET /workspaces/{workspace}/glob?pattern=a"),
	row("diff a workspace", everyone, "workspace_diff", "tool workspace_diff", "rest GET /workspaces/{workspace}/diff"),

	row("run a command", workers, "workspace_exec", "tool workspace_exec", `rest POST /workspaces/{workspace}/exec {"command":"true"}`),
	row("read a process's output", everyone, "workspace_process_output", "tool workspace_process_output",
		"rest GET /workspaces/{workspace}/processes/{process_id}"),
	row("signal a process", workers, "workspace_process_signal", "tool workspace_process_signal",
		"rest POST /workspaces/{workspace}/processes/{process_id}/signal"),
	row("list processes", everyone, "workspace_processes", "tool workspace_processes", "rest GET /workspaces/{workspace}/processes"),
	row("list ports", everyone, "workspace_ports", "tool workspace_ports", "rest GET /workspaces/{workspace}/ports"),
	row("connect over SSH", workers, "workspace_exec", "rest GET /workspaces/{workspace}/ssh"),
	row("forward a port", workers, "workspace_exec", "rest GET /workspaces/{workspace}/forward?port=1"),
	row("attach to a command", workers, "workspace_exec", "socket GET /workspaces/{workspace}/attach"),

	row("give an overview of a context", everyone, "get_context", "tool get_context"),
	row("read a context", everyone, "get_context", "rest GET /workspaces/{workspace}/context"),
	row("resync a context", workers, "get_context", "rest POST /workspaces/{workspace}/context/resync"),
	row("read a skill", everyone, "read_skill", "tool read_skill", "rest GET /workspaces/{workspace}/context/content?name=n"),
	row("list context sources", everyone, "get_context", "rest GET /workspaces/{workspace}/context/sources"),
	row("add a context source", workers, "workspace_write_file", `rest POST /workspaces/{workspace}/context/sources {"path":"p"}`,
		"form /workspaces/{name}/sources/add"),
	row("remove a context source", workers, "workspace_write_file", "rest DELETE /workspaces/{workspace}/context/sources?path=p",
		"form /workspaces/{name}/sources/remove"),

	row("create a chat", workers, "create_chat", "tool create_chat", `rest POST /chats {"prompt":""}`, "form /chats"),
	row("list chats", everyone, "list_chats", "tool list_chats", "rest GET /chats", "event chats.changed", "page /chats"),
	row("describe a chat", everyone, "get_chat", "tool get_chat", "rest GET /chats/{id}"),
	row("wait for a chat", everyone, "await_chat", "tool await_chat"),
	row("read a chat", everyone, "get_chat_messages", "tool get_chat_messages", "rest GET /chats/{id}/messages", "page /chats/{id}"),
	row("follow a chat", everyone, "get_chat_messages", "rest GET /chats/{id}/stream"),
	row("download a chat's file", everyone, "get_chat", "rest GET /chats/{id}/files/{name}"),
	row("send a chat a message", workers, "send_chat_message", "tool send_chat_message", `rest POST /chats/{id}/messages {"text":"t"}`,
		"form /chats/{id}/send", "form /chats/{id}/comment"),
	row("withdraw a queued message", workers, "send_chat_message", "rest DELETE /chats/{id}/queue/{message}",
		"form /chats/{id}/queue/{message}/withdraw"),
	row("change a chat's model", members, "", `rest PUT /chats/{id}/model {"model_config_id":"m"}`, "form /chats/{id}/model"),
	row("diff a chat", everyone, "get_chat", "rest GET /chats/{id}/diff", "page /chats/{id}/changes"),
	row("push a chat's work", members, "", "rest POST /chats/{id}/push", "form /chats/{id}/push"),
	row("interrupt a chat", workers, "interrupt_chat", "tool interrupt_chat", "rest POST /chats/{id}/interrupt", "form /chats/{id}/interrupt"),
	row("archive a chat", workers, "archive_chat", "tool archive_chat", "rest POST /chats/{id}/archive", "form /chats/{id}/archive"),
	row("unarchive a chat", workers, "archive_chat", "rest POST /chats/{id}/unarchive", "form /chats/{id}/unarchive"),
	row("change a chat's limits", members, "", "rest PATCH /chats/{id}/limits", "form /chats/{id}/limits"),
	row("list a chat's servers", everyone, "=list_servers"),

	row("list usable models", everyone, "=list_chat_model_configs", "tool list_chat_model_configs"),
	row("list models and providers", everyone, "=list_chat_model_configs", "rest GET /models", "page /settings/models"),
	row("put a model", adminsOnly, "", "rest PUT /models/{id}", "form /settings/models", "form /settings/models/{name}/edit"),
	row("delete a model", adminsOnly, "", "rest DELETE /models/{id}", "form /settings/models/{name}/delete"),
	row("put a provider", adminsOnly, "", "rest PUT /providers/{name}", "form /settings/providers", "form /settings/providers/{name}/edit"),
	row("delete a provider", adminsOnly, "", "rest DELETE /providers/{name}", "form /settings/providers/{name}/delete"),
	row("set a provider's key", members, "", "rest PUT /providers/{name}/key", "rest DELETE /providers/{name}/key",
		"form /settings/providers/{name}/key"),

	// This row must stay last, since the one caller that it lets in ends the daemon.
	row("stop the daemon", adminsOnly, "", "rest POST /shutdown"),
}

// tokenlessViews are the routes that no user's token opens, or that need none.
var tokenlessViews = []string{
	"rest GET /workspaces/{id}/credentials/mcp/{server}",
	"page /assets/{name}", "page /assets/xterm/{name}", "page /login", "form /login", "form /logout",
}
