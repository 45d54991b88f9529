package naming

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/stackweave/stackweave/userspace/internal/proc"
	"github.com/stackweave/stackweave/userspace/internal/source"
)

const (
	// maxFiles is half of MAX_FILES, so that the kernel has room while we make more.
	maxFiles  = 8192
	maxClosed = 1024
	// A file that is not being sampled is closed after shortFileLife if its last user has exited, and after
	// longFileLife in any case. A large table is dear to make again, and so stays for longer. So does a file that has come
	// back after it was closed, as a compiler does.
	shortFileLife     = 5 * time.Second
	returningFileLife = 5 * time.Minute
	longFileLife      = 10 * time.Minute
	tableLifePerMB    = time.Minute
	// A generation of names lasts for so many harvests, and then until it takes its share of the memory limit. That is
	// less beside a name cache, from which they soon come back.
	nameHarvests               = 6
	nameShare, cachedNameShare = 128, 512
	codeShare                  = 3
)

// mostFiles leaves descriptors for each file's debug file, and for those that are opened while we make room.
func mostFiles() int {
	var descriptors unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &descriptors)
	return int(min(maxFiles, descriptors.Cur/3))
}

// Withdrawal is what the kernel has been told to stop using.
type Withdrawal struct {
	files  []*File
	tables []source.Table
}

// coldestFirst takes a file that no harvest has met yet to have been sampled when it was announced.
func (fs *Files) coldestFirst() []*File {
	all := fs.all()
	used := make(map[*File]time.Time, len(all))
	for _, f := range all {
		if used[f] = f.lastSampled; f.lastSampled.IsZero() {
			f.mutex.Lock()
			used[f] = f.announced
			f.mutex.Unlock()
		}
	}
	slices.SortFunc(all, func(a, b *File) int { return used[a].Compare(used[b]) })
	return all
}

// WithdrawCold takes from the kernel the files that are not in use, and the tables that others need the room of.
func (fs *Files) WithdrawCold() (w Withdrawal) {
	all := fs.coldestFirst()
	excessFiles, excessBytes := len(all)-fs.most*3/4, int64(0)
	if fs.refused.Swap(false) {
		excessBytes = fs.tableBytes.Load() - fs.tableLimit()*3/4
	}
	for i, f := range all {
		if f.key == (source.FileKey{}) {
			continue // the kernel cannot announce the vDSO again
		}
		fs.mutex.Lock()
		f.mutex.Lock()
		table := f.table
		switch {
		case i < excessFiles || f.isCold(fs.lastHarvest):
			f.withdrawn, f.table = true, nil
			delete(fs.keys, f.key)
			fs.noteClosed(f.key)
			_ = fs.options.Mirror.ForgetFile(f.key)
			w.files = append(w.files, f)
		case table != nil && excessBytes > 0 && f.lastSampled.Before(fs.lastHarvest):
			f.table, f.handOvers = nil, 0
			fs.publish(f)
			fs.evictions.Add(1)
		}
		if table != f.table {
			w.tables, excessBytes = append(w.tables, table), excessBytes-table.Bytes()
		}
		f.mutex.Unlock()
		fs.mutex.Unlock()
	}
	fs.lastHarvest = time.Now()
	return w
}

func (fs *Files) noteClosed(key source.FileKey) {
	if len(fs.closed) >= maxClosed {
		clear(fs.closed)
	}
	fs.closed[key] = true
}

// isCold judges as of the last harvest, since what has been sampled after it is not known yet.
func (f *File) isCold(asOf time.Time) bool {
	life := shortFileLife
	if f.cameBack {
		life = returningFileLife
	}
	if f.lastSampled.IsZero() {
		return asOf.Sub(f.announced) > life
	}
	idle := asOf.Sub(f.lastSampled)
	if f.table != nil {
		life += tableLifePerMB * time.Duration(f.table.Bytes()) >> 20
	}
	return idle > longFileLife || idle > life && !proc.IsAlive(f.lastUser)
}

// Free follows the end of an epoch and the naming of its stacks.
func (fs *Files) Free(w Withdrawal) {
	for _, table := range w.tables {
		fs.options.Walker.FreeTable(table)
		fs.tableBytes.Add(-table.Bytes())
	}
	for _, f := range w.files {
		fs.discard(f)
	}
}

func (fs *Files) discard(f *File) {
	f.mutex.Lock()
	f.discarded = true
	f.mutex.Unlock()
	if content := f.content.Load(); content != nil {
		content.close()
	}
	fs.mutex.Lock()
	defer fs.mutex.Unlock()
	for _, id := range f.ids {
		delete(fs.ids, id)
	}
	fs.releaseRoot(f.root)
}

// ageNames lets go of the names that are no longer sampled. A large program shows new addresses for days.
func (fs *Files) ageNames(all []*File) {
	var bytes int64
	for _, f := range all {
		bytes += f.nameBytes
	}
	share := int64(nameShare)
	if fs.options.Names != nil {
		share = cachedNameShare
	}
	if fs.namesAge++; fs.namesAge >= nameHarvests && bytes > fs.options.Limit/share {
		fs.namesAge = 0
		for _, f := range all {
			f.ageNames()
		}
	}
}

// ageCodes returns the bytes of script and JIT code that are left. Past its share of the limit, only what is in use stays.
func (fs *Files) ageCodes(processes []*Process) (held, evictions int64) {
	sizes := make([]int, len(processes))
	for i, p := range processes {
		sizes[i] = p.age()
		held += int64(sizes[i])
	}
	for i, p := range processes {
		if held <= fs.options.Limit/codeShare {
			break
		}
		if freed := sizes[i] - p.shrink(); freed > 0 {
			held, evictions = held-int64(freed), evictions+1
		}
	}
	return held, evictions
}

// TrimSymbols drops the names and symbols of the coldest files, down to what the tables and the processes' script code
// leave of the limit.
func (fs *Files) TrimSymbols(processes ...*Process) {
	all := fs.coldestFirst()
	fs.ageNames(all)
	room := fs.options.Limit - fs.tableBytes.Load()
	held, evictions := fs.ageCodes(processes)
	fs.codeBytes = held
	for _, f := range slices.Backward(all) {
		content := f.content.Load()
		if content == nil {
			f.forgetNames() // it may yet be opened
			continue
		}
		if f.provisional && !content.object.Symbols.Downloading() {
			f.forgetNames()
		}
		if held+f.memory() > room && f.names != nil {
			f.dropSymbols()
			evictions++
		}
		held += f.memory()
	}
	fs.count.Store(int64(len(all)))
	fs.symbolBytes.Store(held)
	fs.evictions.Add(evictions)
}

// DropSymbols is TrimSymbols with no room at all. It leaves script code, which may not be there to be read again.
func (fs *Files) DropSymbols() {
	for _, f := range fs.all() {
		if f.names != nil {
			f.dropSymbols()
			fs.evictions.Add(1)
		}
	}
}

func (f *File) dropSymbols() {
	f.forgetNames()
	if content := f.content.Load(); content != nil && content.object != nil {
		content.object.Release()
	}
}
