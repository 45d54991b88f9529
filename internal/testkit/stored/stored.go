// Package stored writes an agent's history from docs/history-format.md alone, for tests and benchmarks that need a past.
package stored

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/stackweave/stackweave/userspace/export"
	"github.com/stackweave/stackweave/userspace/stack"
)

type object = map[string]any

// Interval writes a profile of one event into a data directory. Samples of one process must have the same labels.
func Interval(dataDirectory string, number int, profile *stack.Profile) error {
	byProcess := map[string]object{}
	for _, sample := range profile.Samples {
		if byProcess[sample.Process] == nil {
			byProcess[sample.Process] = object{"name": sample.Process, "labels": sample.Labels, "values": []int64{0}}
		}
		byProcess[sample.Process]["values"].([]int64)[0] += sample.Values[0]
	}
	clock := profile.Types[0]
	totals, err := json.Marshal(object{
		"events":    []object{{"event": clock.Event, "unit": clock.Unit, "period": clock.Period}},
		"processes": slices.Collect(maps.Values(byProcess)),
	})
	if err != nil {
		return err
	}
	var file bytes.Buffer
	member, directory := gzip.NewWriter(&file), filepath.Join(dataDirectory, "v1")
	_, err = member.Write(append(binary.AppendUvarint(binary.AppendUvarint(nil, 1000<<3|2), uint64(len(totals))), totals...))
	if err := errors.Join(err, member.Close(), export.Write(&file, export.Pprof, profile, export.Options{}), os.MkdirAll(directory, 0o700)); err != nil {
		return err
	}
	name := fmt.Sprintf("interval_%010d-%010[1]d_%[2]d-%[3]d.pb.gz", number, profile.Start.UnixMilli(), profile.Start.Add(profile.Duration).UnixMilli())
	return os.WriteFile(filepath.Join(directory, name), file.Bytes(), 0o600)
}
