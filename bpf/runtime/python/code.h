/* Telling one of CPython's code objects from another, and copying what names it. code.go reads the copies. */
#pragma once

#include "../../core/script.h"

#define PYTHON_TEXT_BYTES 1024
#define PYTHON_LINE_BYTES (2 * PAGE_BYTES)

#define PYTHON_FIELD(type, bytes, offset) (*(type *)((void *)(bytes) + ((offset) & (PYTHON_OBJECT_BYTES - sizeof(type)))))

INLINE int python_read(void *into, __u64 address, __u64 size)
{
	OPAQUE(size);
	return size <= PYTHON_OBJECT_BYTES && bpf_probe_read_user(into, size, (void *)address) == 0;
}

/* Sets p->text_address and p->text_bytes from the header in p->text. */
INLINE void python_find_text(struct python_walk *p, __u64 object)
{
	enum { WIDTH = 7, COMPACT = 1 << 3, ASCII = 1 << 4 };
	__u64 state = PYTHON_FIELD(__u32, p->text, p->build.text_state) >> p->build.text_kind_bit;
	__u64 bytes = PYTHON_FIELD(__u32, p->text, p->build.text_length) * (state & WIDTH);
	p->text_bytes = bytes < PYTHON_TEXT_BYTES ? bytes : PYTHON_TEXT_BYTES;
	p->text_address = object + (state & ASCII && state & COMPACT ? p->build.text_header : p->build.wide_text_header);
	if (!(state & COMPACT))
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

/* The same as printOfText. Most names are short and ASCII, and take one read. */
GLOBAL __u64 python_print_text(struct scratch *s, __u64 object)
{
	if (!s)
		return 0;
	struct python_walk *p = &s->python;
	__u64 header = p->build.text_header & (PYTHON_OBJECT_BYTES / 2 - 8), *start = (void *)p->text + header;
	int has_start = python_read(p->text, object, header + PYTHON_PRINTED_BYTES);
	if (!has_start && !python_read(p->text, object, header))
		return 0;
	python_find_text(p, object);
	__u64 bytes = p->text_bytes, size = bytes < PYTHON_PRINTED_BYTES ? bytes : PYTHON_PRINTED_BYTES;
	OPAQUE(size);
	if ((!has_start || p->text_address != object + header) && size <= PYTHON_PRINTED_BYTES)
		bpf_probe_read_user(start, size, (void *)p->text_address);
	__u64 hash = python_mix_text(bytes, start, size);
	if (bytes <= PYTHON_PRINTED_BYTES)
		return hash;
	bpf_probe_read_user(p->piece, PYTHON_PRINTED_BYTES, (void *)p->text_address + bytes - PYTHON_PRINTED_BYTES);
	return python_mix_text(hash, p->piece, PYTHON_PRINTED_BYTES);
}

/* The same as isCode. */
INLINE int python_is_code_type(struct scratch *s, __u64 type)
{
	struct python_walk *p = &s->python;
	if (type == p->code_type && p->code_type_owner == s->who.process)
		return 1;
	if (!may_be_address(type) || !python_read(p->piece, type + p->build.type_name + 8, 16) ||
	    p->piece[0] != p->build.code_instructions || p->piece[1] != (p->build.minor < 11 ? 0 : 2))
		return 0;
	p->code_type = type;
	p->code_type_owner = s->who.process;
	return 1;
}

/* Reads a code object into p->object and sets p->print, as printOf does. Returns whether it is one. */
GLOBAL int python_open_code(struct scratch *s, __u64 code)
{
	if (!s)
		return 0;
	struct python_walk *p = &s->python;
	struct python_build *b = &p->build;
	p->code = 0;
	if (!may_be_address(code) || !python_read(p->object, code, b->code_bytes) ||
	    !python_is_code_type(s, PYTHON_FIELD(__u64, p->object, b->object_type)))
		return 0;
	__u64 name = PYTHON_FIELD(__u64, p->object, b->code_name), file = PYTHON_FIELD(__u64, p->object, b->code_file);
	__u64 hash = mix(mix(name, file), PYTHON_FIELD(__u64, p->object, b->code_lines) + PYTHON_FIELD(__u32, p->object, b->code_first_line));
	p->code = code;
	if (b->code_version) {
		p->print = mix(hash, PYTHON_FIELD(__u32, p->object, b->code_version));
		return 1;
	}
	if (file != p->file_name)
		p->file_print = python_print_text(s, file);
	p->file_name = file;
	p->print = mix(mix(hash, python_print_text(s, name)), p->file_print);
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
	if (!may_be_address(s->script.code) || !python_read(p->object, s->script.code, b->code_bytes))
		return 0;
	copy_code_bytes(s, s->script.code, b->code_bytes);
	python_copy_text(s, PYTHON_FIELD(__u64, p->object, b->code_name));
	python_copy_text(s, PYTHON_FIELD(__u64, p->object, b->code_file));
	__u64 lines = PYTHON_FIELD(__u64, p->object, b->code_lines), size = user_word(lines + b->bytes_length);
	size = b->bytes_header + (size < PYTHON_LINE_BYTES ? size : PYTHON_LINE_BYTES);
#pragma nounroll
	for (__u64 at = 0; at <= PYTHON_LINE_BYTES && at < size; at += PAGE_BYTES)
		copy_code_bytes(s, lines + at, size - at < PAGE_BYTES ? size - at : PAGE_BYTES);
	return 0;
}
