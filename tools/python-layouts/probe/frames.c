/* Prints what one version's headers say about CPython's structures, as the body of a Go literal. */
static const char *layout = "layout";

/* A bit field has no offset, so this sets one and looks for it. */
static int bit_of_kind(void)
{
	PyASCIIObject text = {0};
	unsigned int state;
	text.state.kind = 1;
	memcpy(&state, &text.state, sizeof(state));
	return __builtin_ctz(state);
}

static void print_fixed(void)
{
	SAY(TextKindBit, bit_of_kind());
	SAY(WideTextHeader, sizeof(PyCompactUnicodeObject));
	SAY(GILBytes, sizeof(struct _gil_runtime_state));
	AT(GILHolder, struct _gil_runtime_state, last_holder);
	AT(GILLocked, struct _gil_runtime_state, locked);
#if PY_MINOR_VERSION >= 14
	SAY(EntryOwner, FRAME_OWNED_BY_INTERPRETER);
#elif PY_MINOR_VERSION >= 12
	SAY(EntryOwner, FRAME_OWNED_BY_CSTACK);
#endif
#if PY_MINOR_VERSION >= 12
	AT(CodeVersion, PyCodeObject, co_version);
#endif
#if PY_MINOR_VERSION < 13
	AT(Interpreters, _PyRuntimeState, interpreters.head);
	AT(NextInterpreter, PyInterpreterState, next);
	AT(NextThread, PyThreadState, next);
	AT(ThreadID, PyThreadState, thread_id);
	AT(ObjectType, PyObject, ob_type);
	AT(TypeName, PyTypeObject, tp_name);
	AT(CodeFile, PyCodeObject, co_filename);
	AT(CodeFirstLine, PyCodeObject, co_firstlineno);
	AT(TextLength, PyASCIIObject, length);
	AT(TextState, PyASCIIObject, state);
	SAY(TextHeader, sizeof(PyASCIIObject));
	AT(BytesLength, PyBytesObject, ob_base.ob_size);
	AT(BytesHeader, PyBytesObject, ob_sval);
#endif
#if PY_MINOR_VERSION < 11
	AT(Threads, PyInterpreterState, tstate_head);
	AT(ThreadFrame, PyThreadState, frame);
	AT(FramePrevious, PyFrameObject, f_back);
	AT(FrameCode, PyFrameObject, f_code);
	AT(FrameInstruction, PyFrameObject, f_lasti);
	AT(CodeName, PyCodeObject, co_name);
	SAY(CodeInstructions, sizeof(PyCodeObject));
#elif PY_MINOR_VERSION < 13
	AT(Threads, PyInterpreterState, threads.head);
	AT(ThreadFrame, PyThreadState, cframe);
	AT(RunFrame, _PyCFrame, current_frame);
	AT(RunPrevious, _PyCFrame, previous);
	AT(FramePrevious, _PyInterpreterFrame, previous);
	AT(FrameCode, _PyInterpreterFrame, f_code);
	AT(FrameInstruction, _PyInterpreterFrame, prev_instr);
	AT(CodeName, PyCodeObject, co_qualname);
	AT(CodeInstructions, PyCodeObject, co_code_adaptive);
#endif
#if PY_MINOR_VERSION >= 11
	_Static_assert(offsetof(PyCodeObject, co_name) + 8 == offsetof(PyCodeObject, co_qualname), "see ReadCode");
#endif
#if PY_MINOR_VERSION == 9
	AT(CodeLines, PyCodeObject, co_lnotab);
#elif PY_MINOR_VERSION < 13
	AT(CodeLines, PyCodeObject, co_linetable);
#endif
#if PY_MINOR_VERSION < 12
	AT(GILInRuntime, _PyRuntimeState, ceval.gil);
#endif
#if PY_MINOR_VERSION == 11
	AT(FrameEntry, _PyInterpreterFrame, is_entry);
#elif PY_MINOR_VERSION == 12
	AT(FrameEntry, _PyInterpreterFrame, owner);
	AT(InterpreterGIL, PyInterpreterState, ceval.gil);
#endif
}

static void print_stated(void)
{
#if PY_MINOR_VERSION >= 13
	STATED(Interpreters, runtime_state.interpreters_head);
	STATED(NextInterpreter, interpreter_state.next);
	STATED(Threads, interpreter_state.threads_head);
	STATED(InterpreterGIL, interpreter_state.ceval_gil);
	STATED(NextThread, thread_state.next);
	STATED(ThreadID, thread_state.thread_id);
	STATED(ThreadFrame, thread_state.current_frame);
	STATED(FramePrevious, interpreter_frame.previous);
	STATED(FrameCode, interpreter_frame.executable);
	STATED(FrameInstruction, interpreter_frame.instr_ptr);
	STATED(FrameEntry, interpreter_frame.owner);
	STATED(ObjectType, pyobject.ob_type);
	STATED(TypeName, type_object.tp_name);
	STATED(CodeName, code_object.qualname);
	STATED(CodeFile, code_object.filename);
	STATED(CodeLines, code_object.linetable);
	STATED(CodeFirstLine, code_object.firstlineno);
	STATED(CodeInstructions, code_object.co_code_adaptive);
	STATED(TextLength, unicode_object.length);
	STATED(TextState, unicode_object.state);
	STATED(TextHeader, unicode_object.asciiobject_size);
	STATED(BytesLength, bytes_object.ob_size);
	STATED(BytesHeader, bytes_object.ob_sval);
#endif
#if PY_MINOR_VERSION >= 14 && defined(Py_GIL_DISABLED)
	STATED(FrameCopy, interpreter_frame.tlbc_index);
	STATED(CodeCopies, code_object.co_tlbc);
#endif
}
