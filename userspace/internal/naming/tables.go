package naming

import (
	"github.com/stackweave/stackweave/unwindtables"
)

const (
	maxCompiles = 2
	// A file earns its table with one hand-over for each so many bytes: a large table costs many hand-overs' time.
	// Go's rows are that much dearer to make, and a node has many Go programs that seldom run.
	bytesPerHandOver, goBytesPerHandOver = 8 << 20, 512 << 10
)

// NeedTable notes a hand-over that went through a file. An urgent one earns the table at once.
func (fs *Files) NeedTable(f *File, urgent bool) {
	if fs.options.Walker == nil {
		return
	}
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.handOvers++
	if f.table != nil || f.compiling || !urgent && f.handOvers < f.priceOfTable() {
		return
	}
	if fs.tableBytes.Load() >= fs.tableLimit() {
		fs.refused.Store(true)
		return
	}
	f.compiling = true
	fs.awaited.Add(1)
	go func() {
		defer fs.awaited.Add(-1)
		fs.compile(f)
	}()
}

// IsCompiling reports whether a table that hand-overs have earned is still to be made.
func (fs *Files) IsCompiling() bool { return fs.awaited.Load() > 0 }

// priceOfTable is in hand-overs.
func (f *File) priceOfTable() int64 {
	if f.content.Load().object.ELF.Section(".go.buildinfo") != nil {
		return int64(f.key.Size / goBytesPerHandOver)
	}
	return int64(f.key.Size / bytesPerHandOver)
}

func (fs *Files) tableLimit() int64 { return fs.options.Limit / 2 }

// compile gives a file its table. One that fails stays marked as compiling, and its walks are handed over.
func (fs *Files) compile(f *File) {
	fs.compiling <- struct{}{}
	defer func() { <-fs.compiling }()
	table := f.content.Load().compile()
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if table != nil && !f.withdrawn {
		if stored, err := fs.options.Walker.StoreTable(table); err == nil {
			f.table, f.compiling = stored, false
			fs.tableBytes.Add(stored.Bytes())
		}
	}
	fs.publish(f)
}

func (c *content) compile() *unwindtables.Table {
	tables, err := c.object.Tables()
	if err != nil {
		return nil
	}
	table, _ := tables.Compile()
	if !c.isIntact() {
		return nil
	}
	return table
}
