/* Telling one of Ruby's instruction sequences or methods from another, and copying what names it. code.go reads that. */
#pragma once

#include "../../core/instances.h"
#include "../../core/script.h"

#define RUBY_TEXT_BYTES 1024
#define RUBY_LINE_PAGES 4
#define RUBY_CLASS_VARIABLES 8

/* The low bits of a link's address, which are clear for an instruction sequence. */
enum ruby_tag { RUBY_OWNER = 1, RUBY_FUNCTION = 2, RUBY_HIDDEN = 4, RUBY_TAGS = 7 };

/* In an object's flags. RUBY_LAYOUT marks a string whose bytes are elsewhere, and an array whose elements are not. */
enum { RUBY_TYPE = 0x1f, RUBY_STRING = 5, RUBY_LAYOUT = 0x2000 };
enum { RUBY_INTERNAL_TYPE = 0xf01f, RUBY_SPECIALS = 0x201a, RUBY_METHOD_ENTRY = 0x601a, RUBY_SEQUENCE = 0x701a };

/* Words of a sequence's body, and of a method entry. */
enum { RUBY_INSTRUCTIONS = 1, RUBY_PATH = 8, RUBY_LABEL = 10, RUBY_FIRST_LINE = 11, RUBY_BODY_WORDS = 20 };
enum { RUBY_DEFINITION = 2, RUBY_CLASS = 4, RUBY_ID_IN_DEFINITION = 32 };

/* A memo has a print in its low half, and these above. */
#define RUBY_IS_CODE (1ULL << 32)
#define RUBY_IS_SPECIALS (1ULL << 33)
#define RUBY_POSITION_SHIFT 34

INLINE __u64 ruby_address(struct scratch *s, __u32 stated) { return s->space.instances[RUNTIME_ruby].bias + stated; }

INLINE int ruby_open(struct ruby_walk *p, __u64 object) { return may_be_address(object) && READ(p->header, object); }

/* Sets p->text_address and p->text_bytes, and returns whether it is a string. */
INLINE int ruby_find_text(struct ruby_walk *p, __u64 object)
{
	if (!ruby_open(p, object) || (p->header[0] & RUBY_TYPE) != RUBY_STRING)
		return 0;
	__u64 bytes = p->header[2];
	p->text_address = p->header[0] & RUBY_LAYOUT ? p->header[3] : object + 24;
	if (p->build.minor == 301 && !(p->header[0] & RUBY_LAYOUT)) {
		p->text_address = object + 16;
		bytes = p->header[0] >> 14 & 31;
	}
	p->text_bytes = bytes < RUBY_TEXT_BYTES ? bytes : RUBY_TEXT_BYTES;
	return 1;
}

/* Returns where the elements are of the array in p->header. */
INLINE __u64 ruby_elements(struct ruby_walk *p, __u64 array) { return p->header[0] & RUBY_LAYOUT ? array + 16 : p->header[4]; }

/* The same as printOfText. */
GLOBAL __u64 ruby_print_text(struct scratch *s, __u64 object)
{
	if (!s || !ruby_find_text(&s->ruby, object))
		return 0;
	struct ruby_walk *p = &s->ruby;
	__u64 hash = p->text_bytes, size = hash;
	__builtin_memset(p->text, 0, sizeof(p->text));
	OPAQUE(size);
	if (size > RUBY_PRINTED_BYTES)
		size = RUBY_PRINTED_BYTES;
	bpf_probe_read_user(p->text, size, (void *)(p->text_address + p->text_bytes - size));
#pragma unroll
	for (int i = 0; i < RUBY_PRINTED_BYTES / 8; i++)
		hash = mix(hash, p->text[i]);
	return hash;
}

INLINE __u64 ruby_sequence_key(struct ruby_walk *p, __u64 sequence, __u64 pc) { return mix(mix(p->era, sequence), pc); }

/* Returns the memo for a place in an instruction sequence, or zero if it is none. The same as openSequence. */
GLOBAL __u64 ruby_learn_sequence(struct scratch *s, __u64 sequence, __u64 pc)
{
	if (!s)
		return 0;
	struct ruby_walk *p = &s->ruby;
	__u64 *body = (__u64 *)(s->copy.bytes + PAGE_BYTES / 2);
	if (!ruby_open(p, sequence) || (p->header[0] & RUBY_INTERNAL_TYPE) != RUBY_SEQUENCE ||
	    bpf_probe_read_user(body, 8 * RUBY_BODY_WORDS, (void *)p->header[2]))
		return 0;
	__u64 path = body[RUBY_PATH], position = (pc - body[RUBY_INSTRUCTIONS]) / 8;
	if (position > body[0] >> 32)
		position = 0;
	if (path != p->path) {
		p->path = path;
		if (ruby_open(p, path) && (p->header[0] & RUBY_TYPE) != RUBY_STRING)
			path = user_word(ruby_elements(p, path));
		p->path_print = ruby_print_text(s, path);
	}
	__u64 hash = mix(mix(body[0], body[RUBY_INSTRUCTIONS]), body[RUBY_FIRST_LINE]);
	hash = mix(hash, ruby_print_text(s, body[RUBY_LABEL]));
	hash = mix(hash, p->path_print);
	__u64 memo = (__u32)hash | RUBY_IS_CODE | position << RUBY_POSITION_SHIFT;
	memorise(ruby_sequence_key(p, sequence, pc), memo);
	return memo;
}

/* Returns the memo for what an environment holds in place of its method, or zero. The same as openMethod. */
GLOBAL __u64 ruby_learn_method(struct scratch *s, __u64 entry)
{
	if (!s || !ruby_open(&s->ruby, entry))
		return 0;
	struct ruby_walk *p = &s->ruby;
	__u64 type = p->header[0] & RUBY_INTERNAL_TYPE, memo = RUBY_IS_SPECIALS, id_and_serial[2];
	if (type == RUBY_METHOD_ENTRY && READ(id_and_serial, p->header[RUBY_DEFINITION] + RUBY_ID_IN_DEFINITION))
		memo = (__u32)mix(mix(p->header[RUBY_CLASS], id_and_serial[0]), id_and_serial[1]) | RUBY_IS_CODE;
	else if (type != RUBY_SPECIALS)
		return 0;
	memorise(mix(p->era, entry), memo);
	return memo;
}

GLOBAL int ruby_copy_text(struct scratch *s, __u64 object)
{
	if (!s || !ruby_find_text(&s->ruby, object))
		return 0;
	copy_code_bytes(s, object, sizeof(s->ruby.header));
	return copy_code_bytes(s, s->ruby.text_address, s->ruby.text_bytes);
}

/* Copies a word, and returns it. */
GLOBAL __u64 ruby_copy_word(struct scratch *s, __u64 address)
{
	return s && may_be_address(address) && copy_code_bytes(s, address, 8) ? *copied_words(s) : 0;
}

INLINE __u64 ruby_copy_element(struct scratch *s, __u64 array, __u64 index)
{
	if (!ruby_open(&s->ruby, array))
		return 0;
	copy_code_bytes(s, array, sizeof(s->ruby.header));
	return ruby_copy_word(s, ruby_elements(&s->ruby, array) + 8 * index);
}

INLINE void ruby_copy_table(struct scratch *s, __u64 address, __u64 size)
{
#pragma nounroll
	for (__u64 at = 0; at < RUBY_LINE_PAGES * PAGE_BYTES && at < size; at += PAGE_BYTES)
		copy_code_bytes(s, address + at, size - at < PAGE_BYTES ? size - at : PAGE_BYTES);
}

GLOBAL int ruby_copy_sequence(struct scratch *s, __u64 sequence)
{
	if (!s)
		return 0;
	struct ruby_walk *p = &s->ruby;
	copy_code_bytes(s, sequence, sizeof(p->header));
	__u64 body = user_word(sequence + 16), lines = body + p->build.lines, path = user_word(body + 8 * RUBY_PATH);
	if (!may_be_address(body) || !copy_code_bytes(s, body, 8 * RUBY_BODY_WORDS))
		return 0;
	ruby_copy_text(s, user_word(body + 8 * RUBY_LABEL));
	if (!ruby_copy_text(s, path))
		ruby_copy_text(s, ruby_copy_element(s, path, 0));
	/* The sizes are those of readLines. */
	__u64 entries = (__u32)user_word(lines + 16), words = user_word(body) >> 32;
	ruby_copy_table(s, user_word(lines), 12 * entries);
	if (entries > 1)
		ruby_copy_table(s, user_word(lines + 24), words < 54 ? (words + 8) / 9 * 8 : 48 + (words - 54 + 511) / 512 * 80);
	return 0;
}

/* Ruby 3.1 keeps a class's name among its variables. Returns one of them, or the first if the ID is zero. */
GLOBAL __u64 ruby_copy_variable(struct scratch *s, __u64 class, __u64 id)
{
	if (!s)
		return 0;
	__u64 table = ruby_copy_word(s, ruby_copy_word(s, class + 24) + 8), count = ruby_copy_word(s, table + 40);
	__u64 entries = ruby_copy_word(s, table + 48), size = 24 * (count < RUBY_CLASS_VARIABLES ? count : RUBY_CLASS_VARIABLES);
	if (!entries || !copy_code_bytes(s, entries, size))
		return 0;
	__u64 *entry = copied_words(s);
#pragma nounroll
	for (__u64 i = 0; i < RUBY_CLASS_VARIABLES && i < count; i++, entry += 3)
		if (!id || entry[1] == id)
			return entry[2];
	return 0;
}

/* Returns whether all that names the method has been copied. */
INLINE int ruby_copy_method(struct scratch *s, __u64 entry, int with_name)
{
	struct ruby_build *b = &s->ruby.build;
	copy_code_bytes(s, entry, sizeof(s->ruby.header));
	__u64 definition = user_word(entry + 8 * RUBY_DEFINITION), class = user_word(entry + 8 * RUBY_CLASS);
	__u64 id = ruby_copy_word(s, definition + RUBY_ID_IN_DEFINITION);
	ruby_copy_word(s, definition + RUBY_ID_IN_DEFINITION + 8);
	if (with_name) {
		__u64 serial = id > b->last_operator ? id >> 4 : id;
		__u64 page = ruby_copy_element(s, ruby_copy_word(s, ruby_address(s, b->symbols)), serial / 512);
		ruby_copy_text(s, ruby_copy_element(s, page, serial % 512 * 2));
	}
	if (ruby_copy_word(s, class) & b->singleton)
		class = b->class_path_id ? ruby_copy_variable(s, class, 0) : ruby_copy_word(s, class + b->attached);
	/* Only a class, of type 2, or a module, of type 3, has a name. */
	if ((ruby_copy_word(s, class) & RUBY_TYPE & ~1) != 2)
		return 1;
	if (b->class_path_id)
		return ruby_copy_text(s, ruby_copy_variable(s, class, ruby_copy_word(s, ruby_address(s, b->class_path_id))));
	ruby_copy_text(s, ruby_copy_word(s, class + b->class_path));
	return 1;
}

/* Returns whether user space can do without the live process. */
GLOBAL int ruby_copy_code(struct scratch *s)
{
	if (!s)
		return 1;
	__u64 tag = s->script.code & RUBY_TAGS, address = s->script.code - tag;
	if (!may_be_address(address))
		return 1;
	if (tag)
		return ruby_copy_method(s, address, tag == RUBY_FUNCTION);
	ruby_copy_sequence(s, address);
	return 1;
}
