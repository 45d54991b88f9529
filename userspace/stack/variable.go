package stack

// Role says what a variable is to its function.
type Role string

// The roles.
const (
	Parameter   Role = "parameter"
	Local       Role = "variable"
	ReturnValue Role = "return value"
)

// Variable is a function's parameter, variable or return value.
type Variable struct {
	Value
	Role Role `json:"role"`
	// Global marks a variable that other source files can name, and Static any other that outlives the call.
	Global bool `json:"global"`
	Static bool `json:"static"`
	// Line is where the variable is declared, or zero.
	Line int `json:"line,omitempty"`
}

// ValueKind is the sort of a value's type, once typedefs and qualifiers are seen through.
type ValueKind string

// The kinds of value.
const (
	IntegerValue   ValueKind = "integer"
	FloatValue     ValueKind = "float"
	ComplexValue   ValueKind = "complex"
	BooleanValue   ValueKind = "boolean"
	CharacterValue ValueKind = "character"
	EnumValue      ValueKind = "enum"
	PointerValue   ValueKind = "pointer"
	ReferenceValue ValueKind = "reference"
	StringValue    ValueKind = "string"
	FunctionValue  ValueKind = "function pointer"
	ArrayValue     ValueKind = "array"
	StructValue    ValueKind = "struct"
	ClassValue     ValueKind = "class"
	UnionValue     ValueKind = "union"
	VoidValue      ValueKind = "void"
	// VariadicValue stands for the "..." that ends a list of parameters.
	VariadicValue ValueKind = "variadic"
	OtherValue    ValueKind = "other"
)

// ValueState says whether a value is known, or why not.
type ValueState string

// The states. A struct or array is Known if any part of it is.
const (
	Known        ValueState = "known"
	OptimisedOut ValueState = "optimised out"
	BadPointer   ValueState = "bad pointer"
	// Unavailable is for a value that does not exist yet, that a core lacks, or whose description cannot be read.
	Unavailable ValueState = "unavailable"
)

// Value is the content of a variable, or of a part of one.
type Value struct {
	// Name is empty for an element and for an anonymous member.
	Name  string     `json:"name,omitempty"`
	Type  string     `json:"type"`
	Size  uint64     `json:"size"`
	Kind  ValueKind  `json:"kind"`
	Const bool       `json:"const"`
	State ValueState `json:"state"`
	// Text shows the value on one line, much as a debugger does.
	Text string `json:"value"`
	// Address is where the value is in memory, or zero.
	Address uint64 `json:"-"`
	// Bytes holds a known number or pointer, least significant byte first.
	Bytes []byte `json:"-"`
	// Members holds the members, the elements, or what a reference refers to.
	Members []Value `json:"members,omitempty"`
	// Truncated says that members, elements or characters were left out.
	Truncated bool `json:"truncated,omitempty"`
}
