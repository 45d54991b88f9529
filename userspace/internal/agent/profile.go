package agent

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stackweave/stackweave/userspace/export"
	"github.com/stackweave/stackweave/userspace/internal/aggregate"
	"github.com/stackweave/stackweave/userspace/internal/history"
	"github.com/stackweave/stackweave/userspace/stack"
)

const maxLiveSeconds = 3600

// answer is a profile, and the one that it is compared with or nil.
type answer struct {
	profile, base *stack.Profile
}

// sayCoarsened names the details that were lost, for the formats that have no room for notes.
func (found answer) sayCoarsened(header http.Header) {
	lost := aggregate.CoarseningIn(found.profile.Notes...)
	if found.base != nil {
		lost |= aggregate.CoarseningIn(found.base.Notes...)
	}
	if lost != 0 {
		header.Set("Stackweave-Coarsened", strings.Join(lost.Names(), ", "))
	}
}

func (a *agent) serveProfile(w http.ResponseWriter, r *http.Request) error {
	p, err := parametersOf(r, append(frameParameters(), "from", "to", "base_from", "base_to", "format", "download", "by")...)
	if err != nil {
		return err
	}
	format, err := p.format()
	if err != nil {
		return err
	}
	download, err := p.download()
	if err != nil {
		return err
	}
	found, err := a.answer(r.Context(), p, format == export.Pprof)
	if err != nil {
		return err
	}
	if download {
		w.Header().Set("Content-Disposition", attachment(a.fileName(p, format, found)))
	}
	return a.write(w, format, found)
}

// serveLive answers as Go's net/http/pprof does: with what happens in the next seconds.
func (a *agent) serveLive(w http.ResponseWriter, r *http.Request) error {
	p, err := parametersOf(r, append(frameParameters(), "seconds", "format", "by")...)
	if err != nil {
		return err
	}
	seconds, err := strconv.Atoi(cmp.Or(p.Get("seconds"), "30"))
	if err != nil || seconds < 1 || seconds > maxLiveSeconds {
		return badRequestf("seconds=%q: want a whole number from 1 to %d", p.Get("seconds"), maxLiveSeconds)
	}
	format, err := p.format()
	if err != nil {
		return err
	}
	filter, err := p.filter()
	if err != nil {
		return err
	}
	detail, err := p.detail()
	if err != nil {
		return err
	}
	frames, err := p.frames()
	if err != nil {
		return err
	}
	if _, err := a.typeOf(filter.Event); err != nil {
		return err
	}
	duration := time.Duration(seconds) * time.Second
	if err := http.NewResponseController(w).SetWriteDeadline(p.now.Add(duration + writeTimeout)); err != nil {
		return err
	}
	profile, err := a.sampler.watch(r.Context(), duration, filter, detail)
	if err != nil {
		return err
	}
	return a.write(w, format, answer{profile: frames.Apply(profile)})
}

func (p parameters) format() (export.Format, error) {
	format := export.Format(cmp.Or(p.Get("format"), string(export.Pprof)))
	var options export.Options
	if p.compares() {
		options.Base = &stack.Profile{}
	}
	if err := format.Check(nil, options); err != nil {
		return "", badRequest{err}
	}
	if format.IsTimeline() {
		return "", badRequest{export.ErrNoTimeline}
	}
	return format, nil
}

func (p parameters) compares() bool { return p.Has("base_from") || p.Has("base_to") }

func (a *agent) answer(ctx context.Context, p parameters, addresses bool) (found answer, err error) {
	detail, err := p.detail()
	if err != nil {
		return found, err
	}
	frames, err := p.frames()
	if err != nil {
		return found, err
	}
	// Two ranges are compared by function: one of them may have no addresses left.
	if addresses && !p.compares() {
		detail |= aggregate.Addresses
	}
	if found.profile, err = a.sum(ctx, p, "", detail); err == nil && p.compares() {
		found.base, err = a.sum(ctx, p, "base_", detail)
	}
	return answer{frames.Apply(found.profile), frames.Apply(found.base)}, err
}

func (a *agent) sum(ctx context.Context, p parameters, prefix string, detail aggregate.Detail) (profile *stack.Profile, err error) {
	query := history.Query{Detail: detail}
	if query.From, query.To, err = p.timeRange(prefix); err != nil {
		return nil, err
	}
	if query.Filter, err = p.filter(); err != nil {
		return nil, err
	}
	if profile, err = a.history.Query(ctx, query); err != nil || len(profile.Types) > 0 {
		return profile, err
	}
	sampleType, err := a.typeOf(query.Filter.Event)
	return &stack.Profile{Types: []stack.SampleType{sampleType}, Start: query.From}, err
}

// typeOf returns the type of an event that is being recorded.
func (a *agent) typeOf(event string) (stack.SampleType, error) {
	var events []string
	for _, sampleType := range a.sampler.types {
		events = append(events, sampleType.Event)
	}
	if i := slices.Index(events, event); i >= 0 {
		return a.sampler.types[i], nil
	}
	return stack.SampleType{}, badRequestf("no event %q: the agent records %s", event, strings.Join(events, ", "))
}

func (a *agent) write(w http.ResponseWriter, format export.Format, found answer) error {
	found.sayCoarsened(w.Header())
	w.Header().Set("Content-Type", format.ContentType())
	if (format == export.Pprof || format == export.Speedscope) && w.Header().Get("Content-Disposition") == "" {
		w.Header().Set("Content-Disposition", attachment("profile."+ending(format)))
	}
	return export.Write(w, format, found.profile, export.Options{Title: a.options.node, Base: found.base})
}
