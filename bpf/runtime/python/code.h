/* Telling one of CPython's code objects from another, and copying what names it. code.go reads the copies. */
#pragma once

#include "../../core/script.h"
#include "../../core/view.h"

#define PYTHON_TEXT_BYTES 1024
#define PYTHON_LINE_BYTES (2 * PAGE_BYTES)

/* The bits of a string's state, from its kind on. */
enum { PYTHON_WIDTH = 7, PYTHON_COMPACT = 1 << 3, PYTHON_ASCII = 1 << 4 };

enum python_view { PYTHON_CODES, PYTHON_TEXTS };

INLINE int python_read(void *into, __u64 address, __u64 size)
{
	OPAQUE(size);
	return size <= PYTHON_OBJECT_BYTES && bpf_probe_read_user(into, size, (void *)address) == 0;
}

/* Sets p->text_address and p->text_bytes from the header in p->text. */
INLINE void python_find_text(struct python_walk *p, __u64 object)
{
	__u64 state = FIELD(__u32, p->text, p->build.text_state) >> p->build.text_kind_bit;
	__u64 bytes = FIELD(__u32, p->text, p->build.text_length) * (state & PYTHON_WIDTH);
	p->text_bytes = bytes < PYTHON_TEXT_BYTES ? bytes : PYTHON_TEXT_BYTES;
	p->text_address = object + (state & PYTHON_ASCII && state & PYTHON_COMPACT ? p->build.text_header : p->build.wide_text_header);
	if (!(state & PYTHON_COMPACT))
		bpf_probe_read_user(&p->text_address, 8, (void *)p->text_address);
}

/* Mixes in the first bytes of some words, and zeros for the rest. */
INLINE __u64 python_mix_text(__u64 hash, __u64 *words, __s64 bytes)
{
#pragma unroll
	for (int i = 0; i < PYTHON_PRINTED_BYTES / 8; i++, bytes -= 8) {
		__u64 partial = (1ULL << (8 * bytes & 63)) - 1, whole = (7 - bytes) >> 63, any = -bytes >> 63;
		OPAQUE(whole);
		OPAQUE(any);
		hash = mix(hash, words[i] & (partial | whole) & any);
	}
	return hash;
}

/* The same as printOfText, for any string. */
GLOBAL __u64 python_print_any_text(struct scratch *s, __u64 object)
{
	if (!s)
		return 0;
	struct python_walk *p = &s->python;
	if (!python_read(p->text, object, p->build.text_header))
		return 0;
	python_find_text(p, object);
	__u64 bytes = p->text_bytes, size = bytes < PYTHON_PRINTED_BYTES ? bytes : PYTHON_PRINTED_BYTES;
	python_read(p->text, p->text_address, size);
	__u64 hash = python_mix_text(bytes, p->text, size);
	if (bytes <= PYTHON_PRINTED_BYTES)
		return hash;
	python_read(p->text, p->text_address + bytes - PYTHON_PRINTED_BYTES, PYTHON_PRINTED_BYTES);
	return python_mix_text(hash, p->text, PYTHON_PRINTED_BYTES);
}

/* The same again, with no read of its own for a string that is short and ASCII, as nearly all are. */
INLINE __u64 python_print_name(struct scratch *s, __u64 object)
{
	enum { SHORT = 127, PLAIN = PYTHON_COMPACT | PYTHON_ASCII };
	struct python_build *b = &s->python.build;
	__u64 header = b->text_header & (PYTHON_OBJECT_BYTES / 2 - 8);
	void *text = view_of(s, PYTHON_TEXTS, object, header + SHORT);
	if (!text || (FIELD(__u32, text, b->text_state) >> b->text_kind_bit & PLAIN) != PLAIN)
		return python_print_any_text(s, object);
	__u64 bytes = FIELD(__u32, text, b->text_length);
	if (bytes > SHORT)
		return python_print_any_text(s, object);
	__u64 hash = python_mix_text(bytes, text + header, bytes);
	return bytes <= PYTHON_PRINTED_BYTES ? hash : python_mix_text(hash, text + header + bytes - PYTHON_PRINTED_BYTES, PYTHON_PRINTED_BYTES);
}

GLOBAL __u64 python_print_text(struct scratch *s, __u64 object) { return s ? python_print_name(s, object) : 0; }

/* The same as isCode. */
GLOBAL int python_learn_code_type(struct scratch *s, __u64 type)
{
	if (!s)
		return 0;
	struct python_walk *p = &s->python;
	if (!may_be_address(type) || !python_read(p->text, type + p->build.type_name + 8, 16) ||
	    p->text[0] != p->build.code_instructions || p->text[1] != (p->build.minor < 11 ? 0 : 2))
		return 0;
	p->code_type = type;
	return 1;
}

/* Sets p->code, p->copies and p->print, as printOf does. Returns whether it is a code object. */
INLINE int python_open_code(struct scratch *s, __u64 code)
{
	struct python_walk *p = &s->python;
	struct python_build *b = &p->build;
	void *object = view_of(s, PYTHON_CODES, code, b->code_bytes);
	if (!object)
		return 0;
	__u64 type = FIELD(__u64, object, b->object_type);
	if (type != p->code_type && !python_learn_code_type(s, type))
		return 0;
	__u64 name = FIELD(__u64, object, b->code_name), file = FIELD(__u64, object, b->code_file);
	__u64 hash = mix(mix(name, file), FIELD(__u64, object, b->code_lines) + FIELD(__u32, object, b->code_first_line));
	p->code = code;
	p->copies = FIELD(__u64, object, b->code_copies);
	if (b->code_version) {
		p->print = mix(hash, FIELD(__u32, object, b->code_version));
		return 1;
	}
	if (file != p->file_name)
		p->file_print = python_print_text(s, file);
	p->file_name = file;
	p->print = mix(mix(hash, python_print_name(s, name)), p->file_print);
	return 1;
}

INLINE void python_copy_text(struct scratch *s, __u64 object)
{
	struct python_walk *p = &s->python;
	if (!python_read(p->text, object, p->build.text_header))
		return;
	python_find_text(p, object);
	__u64 before = p->text_address - object;
	if (before <= p->build.wide_text_header) {
		copy_code_bytes(s, object, before + p->text_bytes);
	} else {
		copy_code_bytes(s, object, p->build.wide_text_header + 8);
		copy_code_bytes(s, p->text_address, p->text_bytes);
	}
}

GLOBAL int python_copy_code(struct scratch *s)
{
	if (!s)
		return 0;
	struct python_walk *p = &s->python;
	struct python_build *b = &p->build;
	if (!may_be_address(s->script.code) || !python_read(p->header, s->script.code, b->code_bytes))
		return 0;
	copy_code_bytes(s, s->script.code, b->code_bytes);
	python_copy_text(s, FIELD(__u64, p->header, b->code_name));
	if (b->minor >= 11) /* The plain name comes before the qualified one. */
		python_copy_text(s, FIELD(__u64, p->header, b->code_name - sizeof(__u64)));
	python_copy_text(s, FIELD(__u64, p->header, b->code_file));
	__u64 lines = FIELD(__u64, p->header, b->code_lines), size = user_word(lines + b->bytes_length);
	size = b->bytes_header + (size < PYTHON_LINE_BYTES ? size : PYTHON_LINE_BYTES);
#pragma nounroll
	for (__u64 at = 0; at <= PYTHON_LINE_BYTES && at < size; at += PAGE_BYTES)
		copy_code_bytes(s, lines + at, size - at < PAGE_BYTES ? size - at : PAGE_BYTES);
	return 0;
}
