package trigger

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/stackweave/stackweave/internal/elffile"
)

// staticProbe is one of SystemTap's notes, in the addresses that the file states.
type staticProbe struct {
	provider, name     string
	address, semaphore uint64
	arguments          []string
}

func staticProbes(file *elffile.File) ([]staticProbe, error) {
	const name, largest = ".note.stapsdt", 16 << 20
	if section := file.Section(name); section != nil && section.Size > largest {
		return nil, fmt.Errorf("%s has %d bytes, and the limit is %d", name, section.Size, largest)
	}
	notes, err := file.SectionData(name)
	if err != nil {
		return nil, err
	}
	var base uint64
	if section := file.Section(".stapsdt.base"); section != nil {
		base = section.Addr
	}
	return parseStaticProbes(notes, base), nil
}

// parseStaticProbes reads the notes. base is where .stapsdt.base lies now, which prelinking may have changed.
func parseStaticProbes(notes []byte, base uint64) (probes []staticProbe) {
	const addressesSize, noteType = 24, 3
	order := binary.LittleEndian
	for body := range elffile.Notes(notes, "stapsdt\x00", noteType) {
		if len(body) <= addressesSize {
			continue
		}
		texts := append(strings.SplitN(string(body[addressesSize:]), "\x00", 4), "", "")
		probe := staticProbe{texts[0], texts[1], order.Uint64(body), order.Uint64(body[16:]), strings.Fields(texts[2])}
		if stated := order.Uint64(body[8:]); base != 0 && stated != 0 {
			probe.address += base - stated
			if probe.semaphore != 0 {
				probe.semaphore += base - stated
			}
		}
		probes = append(probes, probe)
	}
	return probes
}

func (e *Event) staticSites(file *probedFile) (sites []site, err error) {
	probes, err := staticProbes(file.elf)
	if err != nil {
		return nil, err
	}
	var known []string
	for _, probe := range probes {
		known = append(known, probe.provider+":"+probe.name)
		// DTrace's spelling of gc__start is gc-start.
		if probe.provider != e.provider || probe.name != e.name && probe.name != strings.ReplaceAll(e.name, "-", "__") {
			continue
		}
		s, err := file.siteAt(probe.address)
		if err != nil {
			return nil, err
		}
		if probe.semaphore != 0 {
			s.semaphore, _ = file.elf.OffsetOf(probe.semaphore)
			s.late = file.lateSemaphore(probe.semaphore, s.semaphore)
		}
		if s.weight, err = probe.argument(e.weight, file); err != nil {
			return nil, err
		}
		sites = append(sites, s)
	}
	if len(sites) == 0 {
		wanted := e.provider + ":" + e.name
		return nil, fmt.Errorf("no static probe %s among the %d in %s%s", wanted, len(probes), file.path, suggest(wanted, known))
	}
	return sites, nil
}

func (p *staticProbe) argument(number int, file *probedFile) (argument, error) {
	switch {
	case number == 0:
		return argument{}, nil
	case number > len(p.arguments):
		return argument{}, fmt.Errorf("there is no arg%d: the probe has %d", number, len(p.arguments))
	}
	return parseOperand(p.arguments[number-1], func(name string) (int64, bool) {
		symbols := file.symbols()
		i := slices.IndexFunc(symbols, func(s symbol) bool { return s.name == name })
		if i < 0 {
			return 0, false
		}
		return int64(symbols[i].address - p.address), true
	})
}
