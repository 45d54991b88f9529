package export

import (
	"reflect"
	"testing"
)

func TestPprofRoundTripKeepsEverything(t *testing.T) {
	if got := read(t, written(t, Pprof, shop(), Options{})); !reflect.DeepEqual(got, shop()) {
		t.Errorf("got %+v\nwant %+v", got, shop())
	}
	requireFolded(t, shop(), onCPU, shopFolded)
	requireFolded(t, read(t, []byte(shopFolded)), Options{}, shopFolded)
	requireFolded(t, Merge(shop()), onCPU, shopFolded)
}
