package export

// pprof is read and written by hand, not with github.com/google/pprof/profile, for two reasons. That package drops the
// fields from 1000, which stored history has. And it builds a second copy of each profile, which raises the agent's peak of
// memory whenever it stores, pushes or answers: BenchmarkPprof gives the ratios, and docs/performance.md quotes them.
// pprof_library_test.go holds both directions against the package.

// Field numbers of pprof's profile.proto. Those from 1000 are ours: they hold what a stack.Profile knows and pprof has
// no place for, and other readers skip them. Stored profiles use them, so a number never changes its meaning.
const (
	profileSampleType  = 1
	profileSample      = 2
	profileMapping     = 3
	profileLocation    = 4
	profileFunction    = 5
	profileString      = 6
	profileDropFrames  = 7
	profileKeepFrames  = 8
	profileTime        = 9
	profileDuration    = 10
	profilePeriodType  = 11
	profilePeriod      = 12
	profileComment     = 13
	profileDefaultType = 14
	profileRevision    = 1000 // 1 in a file that has our fields

	typeName     = 1
	typeUnit     = 2
	typeOwnUnit  = 1000 // the unit as stack.SampleType spells it
	typePeriod   = 1001
	typeGauge    = 1002
	typeEvent    = 1003 // the event as we spell it, where pprof has another name for it
	typeRestated = 1010 // on a last type that only gives the CPU clock's samples again, as time

	sampleLocation = 1
	sampleValue    = 2
	sampleLabel    = 3

	labelKey       = 1
	labelText      = 2
	labelNumber    = 3
	labelOfContext = 1000 // the label is of the sample's context, not of its process

	mappingID           = 1
	mappingStart        = 2
	mappingLimit        = 3
	mappingOffset       = 4
	mappingFile         = 5
	mappingBuildID      = 6
	mappingHasFunctions = 7
	mappingHasFiles     = 8
	mappingHasLines     = 9
	mappingHasInlines   = 10
	mappingGoBuildID    = 1000
	mappingFileHash     = 1001
	mappingExcerpt      = 1002
	mappingStandIns     = 1003

	locationID          = 1
	locationMapping     = 2
	locationAddress     = 3
	locationLine        = 4
	locationKind        = 1000
	locationApproximate = 1001
	locationBefore      = 1002 // from the function's start to the address
	locationSize        = 1003 // of the function

	lineFunction = 1
	lineNumber   = 2
	lineColumn   = 3

	functionID         = 1
	functionName       = 2
	functionSystemName = 3
	functionFile       = 4
	functionStartLine  = 5
	functionPackage    = 1000
	functionUnnamed    = 1001 // the name only tells the place, as in libfoo.so+0x1a40
)

// firstOwnField is where our numbers begin in each message.
const firstOwnField = 1000

// The labels that hold a sample's process and thread. They come before the sample's own labels.
const (
	processLabel = "process"
	pidLabel     = "pid"
	threadLabel  = "thread"
	tidLabel     = "tid"
)
