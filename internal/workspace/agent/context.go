package agent

import (
	"context"

	"connectrpc.com/connect"

	"github.com/patchbay/patchbay/internal/base/fault"
	"github.com/patchbay/patchbay/internal/workspace/sources"
	agentv1 "github.com/patchbay/patchbay/proto/patchbay/agent/v1"
)

// withContext runs one context RPC, and gives its error a Connect code.
func withContext[T any](s *Server, rpc func(*sources.Tracker) (*T, error)) (*T, error) {
	if s.tracker == nil {
		return nil, errorf(connect.CodeFailedPrecondition, "this agent runs without context: start it without --no-context")
	}
	res, err := rpc(s.tracker)
	switch {
	case err == nil:
		return res, nil
	case fault.KindOf(err) == fault.NotFound:
		return nil, connect.NewError(connect.CodeNotFound, err)
	case fault.KindOf(err) == fault.Invalid:
		return nil, connect.NewError(connect.CodeInvalidArgument, err)
	}
	return nil, connect.NewError(connect.CodeInternal, err)
}

// ContextSources implements AgentService.
func (s *Server) ContextSources(context.Context, *agentv1.ContextSourcesRequest) (*agentv1.ContextSourcesResponse, error) {
	return withContext(s, func(t *sources.Tracker) (*agentv1.ContextSourcesResponse, error) {
		res := &agentv1.ContextSourcesResponse{}
		for _, source := range t.Sources() {
			res.Sources = append(res.Sources, sourceToProto(source))
		}
		return res, nil
	})
}

// GetContextSource implements AgentService.
func (s *Server) GetContextSource(_ context.Context, req *agentv1.GetContextSourceRequest) (*agentv1.GetContextSourceResponse, error) {
	return withContext(s, func(t *sources.Tracker) (*agentv1.GetContextSourceResponse, error) {
		source, err := t.Source(req.Path)
		return &agentv1.GetContextSourceResponse{Source: sourceToProto(source)}, err
	})
}

// AddContextSource implements AgentService.
func (s *Server) AddContextSource(_ context.Context, req *agentv1.AddContextSourceRequest) (*agentv1.AddContextSourceResponse, error) {
	return withContext(s, func(t *sources.Tracker) (*agentv1.AddContextSourceResponse, error) {
		source, err := t.Add(req.Path)
		return &agentv1.AddContextSourceResponse{Source: sourceToProto(source)}, err
	})
}

// RemoveContextSource implements AgentService.
func (s *Server) RemoveContextSource(_ context.Context, req *agentv1.RemoveContextSourceRequest) (*agentv1.RemoveContextSourceResponse, error) {
	return withContext(s, func(t *sources.Tracker) (*agentv1.RemoveContextSourceResponse, error) {
		return &agentv1.RemoveContextSourceResponse{}, t.Remove(req.Path)
	})
}

// GetContextSnapshot implements AgentService.
func (s *Server) GetContextSnapshot(context.Context, *agentv1.GetContextSnapshotRequest) (*agentv1.GetContextSnapshotResponse, error) {
	return withContext(s, func(t *sources.Tracker) (*agentv1.GetContextSnapshotResponse, error) {
		return &agentv1.GetContextSnapshotResponse{Snapshot: snapshotToProto(t.Snapshot())}, nil
	})
}

// ResyncContext implements AgentService.
func (s *Server) ResyncContext(context.Context, *agentv1.ResyncContextRequest) (*agentv1.ResyncContextResponse, error) {
	return withContext(s, func(t *sources.Tracker) (*agentv1.ResyncContextResponse, error) {
		return &agentv1.ResyncContextResponse{Snapshot: snapshotToProto(t.Resync())}, nil
	})
}

// WatchContext implements AgentService.
func (s *Server) WatchContext(ctx context.Context, _ *agentv1.WatchContextRequest, stream *connect.ServerStream[agentv1.WatchContextResponse]) error {
	_, err := withContext(s, func(t *sources.Tracker) (*struct{}, error) {
		for snapshot := range t.Snapshots(ctx) {
			if err := stream.Send(&agentv1.WatchContextResponse{Snapshot: snapshotToProto(snapshot)}); err != nil {
				return nil, err
			}
		}
		return nil, nil
	})
	return err
}

// ReadContext implements AgentService.
func (s *Server) ReadContext(_ context.Context, req *agentv1.ReadContextRequest) (*agentv1.ReadContextResponse, error) {
	return withContext(s, func(t *sources.Tracker) (*agentv1.ReadContextResponse, error) {
		doc, err := t.Snapshot().Read(sources.Query{Name: req.Name, File: req.File, Offset: req.Offset})
		return &agentv1.ReadContextResponse{Path: doc.Path, Content: doc.Content, Files: doc.Files, NextOffset: doc.NextOffset, Manual: doc.Manual}, err
	})
}

func sourceToProto(s sources.Source) *agentv1.ContextSource {
	return &agentv1.ContextSource{Path: s.Path, Builtin: s.Builtin}
}

func snapshotToProto(s *sources.Snapshot) *agentv1.ContextSnapshot {
	out := &agentv1.ContextSnapshot{Version: s.Version, AggregateHash: s.AggregateHash, PayloadBytes: s.PayloadBytes, Error: s.Error}
	for _, r := range s.Resources {
		resource := &agentv1.ContextResource{
			Id: r.ID, Kind: string(r.Kind), Source: r.Source, SourcePath: r.SourcePath, Name: r.Name, Description: r.Description,
			ContentHash: r.ContentHash, Size: r.Size, Status: string(r.Status), Error: r.Error, Scope: r.Scope, Content: r.Content,
			Trigger: string(r.Trigger), Globs: r.Globs, GlobRoot: r.GlobRoot,
		}
		for _, t := range r.Tools {
			resource.Tools = append(resource.Tools, &agentv1.ContextTool{Name: t.Name, Description: t.Description, InputSchema: string(t.InputSchema)})
		}
		out.Resources = append(out.Resources, resource)
	}
	return out
}

// SnapshotFromProto returns the data of the snapshot that an agent sent. Its
// files and declarations stay with the agent, which ReadContext asks.
func SnapshotFromProto(s *agentv1.ContextSnapshot) *sources.Snapshot {
	out := &sources.Snapshot{
		Version: s.GetVersion(), AggregateHash: s.GetAggregateHash(), PayloadBytes: s.GetPayloadBytes(), Error: s.GetError(),
		Resources: []sources.Resource{},
	}
	for _, r := range s.GetResources() {
		resource := sources.Resource{
			ID: r.Id, Kind: sources.Kind(r.Kind), Source: r.Source, SourcePath: r.SourcePath, Name: r.Name, Description: r.Description,
			ContentHash: r.ContentHash, Size: r.Size, Status: sources.Status(r.Status), Error: r.Error, Scope: r.Scope, Content: r.Content,
			Trigger: sources.Trigger(r.Trigger), Globs: r.Globs, GlobRoot: r.GlobRoot,
		}
		resource.Tools = toolsFromProto(r.Tools)
		out.Resources = append(out.Resources, resource)
	}
	return out
}

func toolsFromProto(tools []*agentv1.ContextTool) (out []sources.Tool) {
	for _, t := range tools {
		out = append(out, sources.Tool{Name: t.Name, Description: t.Description, InputSchema: []byte(t.InputSchema)})
	}
	return out
}
