package trigger

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/stackweave/stackweave/internal/printable"
)

// maxSites bounds the places of one user probe.
const maxSites = 1024

const tooManyFilesNote = "The probe of %s is incomplete: more than %d files match, and the rest are not probed."

// site is one instruction to probe. Its offset and its semaphore's are places in the file.
type site struct {
	file              *os.File
	offset, semaphore uint64
	weight            argument
	late              lateSemaphore
	// onReturn has the kernel run the program when the function that starts here returns.
	onReturn bool
	// role is set for an allocator's site, whose program takes it in place of an event's index.
	role role
}

func (s site) cookie(event uint8) uint64 { return s.weight.cookie(event | uint8(s.role)) }

// findSites resolves a user probe. The sites need the files to stay open.
func (e *Event) findSites(pids []int, note func(string)) (files fileSet, sites []site, err error) {
	if files, err = findFiles(e.place, pids); err != nil {
		return nil, nil, err
	}
	if len(files) > maxProbedFiles {
		_ = files[maxProbedFiles:].Close()
		files = files[:maxProbedFiles]
		note(fmt.Sprintf(tooManyFilesNote, e.Type.Event, maxProbedFiles))
	}
	for _, file := range files {
		found, fileErr := e.sitesIn(file)
		sites, err = append(sites, found...), cmp.Or(err, fileErr)
	}
	if len(sites) > maxSites {
		sites, err = nil, fmt.Errorf("%d places match, more than the limit of %d", len(sites), maxSites)
	}
	if len(sites) == 0 {
		_ = files.Close()
		return nil, nil, err
	}
	return files, sites, nil
}

func (e *Event) sitesIn(file *os.File) ([]site, error) {
	probed, err := openProbed(file)
	switch {
	case err != nil:
		return nil, err
	case e.provider != "":
		return e.staticSites(probed)
	}
	return e.functionSites(probed)
}

func (f *probedFile) siteAt(address uint64) (site, error) {
	offset, ok := f.elf.OffsetOf(address)
	if !ok || !f.isCode(address) {
		return site{}, fmt.Errorf("address %#x is not in the code of %s", address, f.path)
	}
	return site{file: f.file, offset: offset}, nil
}

func (e *Event) functionSites(file *probedFile) (sites []site, err error) {
	name, offset := splitOffset(e.name)
	functions, err := file.functionsNamed(name)
	if err != nil {
		return nil, err
	}
	seen, goEntries := map[uint64]bool{}, file.goEntries()
	for _, function := range functions {
		if seen[function.address] {
			continue
		}
		seen[function.address] = true
		// An address, or a name that only the ELF symbols have, does not tell that a function is Go's.
		function.isGo = goEntries[function.address]
		if e.onReturn {
			if offset != 0 {
				return nil, errors.New("a return probe takes no offset")
			}
			weight, _ := cABI.argument(e.weight)
			returns, err := file.returnSites(function, weight)
			if err != nil {
				return nil, err
			}
			sites = append(sites, returns...)
			continue
		}
		if e.weight != 0 && function.name != name && changedArguments.MatchString(function.name) {
			return nil, fmt.Errorf("the compiler changed the arguments of %s: probe %s, and number them as it takes them",
				name, printable.String(function.name))
		}
		s, err := file.entrySite(function, offset, e.weight)
		if err != nil {
			return nil, err
		}
		sites = append(sites, s)
	}
	return sites, nil
}
