/* Prints what one version's headers say about the objects that lead to asyncio's tasks, as the body of a Go literal. */
#include <opcode.h>

#if PY_MINOR_VERSION >= 10
#include <internal/pycore_moduleobject.h>
#endif
#if PY_MINOR_VERSION >= 11
#include <internal/pycore_dict.h>
#include <internal/pycore_object.h>
#endif
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe_structs.h>
#endif

static const char *layout = "taskLayout";

static void print_containers(void)
{
	SAY(ObjectBytes, sizeof(PyObject));
	AT(TypeBase, PyTypeObject, tp_base);
	AT(TypeDeallocator, PyTypeObject, tp_dealloc);
	AT(TypeSharedKeys, PyHeapTypeObject, ht_cached_keys);
	AT(DictKeys, PyDictObject, ma_keys);
	AT(DictValues, PyDictObject, ma_values);
	AT(SetUsed, PySetObject, used);
	AT(SetMask, PySetObject, mask);
	AT(SetTable, PySetObject, table);
	_Static_assert(sizeof(setentry) == 16 && offsetof(setentry, hash) == 8, "see scanSet");
	_Static_assert(offsetof(PyWeakReference, wr_object) == sizeof(PyObject), "see firstField");
#if PY_MINOR_VERSION >= 10
	_Static_assert(offsetof(PyModuleObject, md_dict) == sizeof(PyObject), "see firstField");
#endif
#if PY_MINOR_VERSION < 11
	AT(TypeDictOffset, PyTypeObject, tp_dictoffset);
#else
	AT(KeysIndexBytes, PyDictKeysObject, dk_log2_index_bytes);
	AT(KeysKind, PyDictKeysObject, dk_kind);
	AT(KeysCount, PyDictKeysObject, dk_nentries);
	AT(KeysIndices, PyDictKeysObject, dk_indices);
	AT(ValuesHeader, PyDictValues, values);
#endif
#if PY_MINOR_VERSION < 12
	AT(Modules, PyInterpreterState, modules);
#elif PY_MINOR_VERSION == 12
	AT(Modules, PyInterpreterState, imports.modules);
#endif
#if PY_MINOR_VERSION == 12
	/* Its headers give this only through a function that reads the object. */
	SAY(DictBefore, 3 * sizeof(PyDictOrValues));
#elif PY_MINOR_VERSION >= 11
	SAY(DictBefore, -MANAGED_DICT_OFFSET);
#endif
#if PY_MINOR_VERSION >= 14
	AT(ModuleState, PyModuleObject, md_state);
#endif
}

static void print_coroutines(void)
{
#if PY_MINOR_VERSION < 11
	AT(GeneratorFrame, PyGenObject, gi_frame);
	AT(FrameValues, PyFrameObject, f_valuestack);
	AT(CodeBytecode, PyCodeObject, co_code);
	SAY(YieldFrom, YIELD_FROM);
#elif PY_MINOR_VERSION < 14
	AT(GeneratorFrame, PyGenObject, gi_iframe);
	AT(State, PyGenObject, gi_frame_state);
	AT(FrameValues, _PyInterpreterFrame, localsplus);
	AT(FrameTop, _PyInterpreterFrame, stacktop);
#endif
#if PY_MINOR_VERSION == 9
	AT(FrameTop, PyFrameObject, f_stacktop);
#elif PY_MINOR_VERSION == 10
	AT(FrameTop, PyFrameObject, f_stackdepth);
	AT(State, PyFrameObject, f_state);
#endif
#if PY_MINOR_VERSION >= 10
	SAY(Created, (unsigned char)FRAME_CREATED);
	SAY(Suspended, (unsigned char)FRAME_SUSPENDED);
#endif
#if PY_MINOR_VERSION >= 13
	SAY(Awaiting, (unsigned char)FRAME_SUSPENDED_YIELD_FROM);
#endif
}

static void print_stated(void)
{
#if PY_MINOR_VERSION >= 13
	STATED(Modules, interpreter_state.imports_modules);
#endif
#if PY_MINOR_VERSION >= 14
	STATED(GeneratorFrame, gen_object.gi_iframe);
	STATED(State, gen_object.gi_frame_state);
	STATED(FrameTop, interpreter_frame.stackpointer);
#endif
}

static void print_fixed(void)
{
	print_containers();
	print_coroutines();
}
