/* Telling one of Perl's subs from another, and copying what names it. code.go reads the copies. */
#pragma once

#include "../../core/script.h"
#include "../../core/view.h"

enum perl_view { PERL_HEADS, PERL_BODIES };

/* Code that is in no sub is known by the text of its file's name, with one of these above the address. */
enum perl_block { PERL_TOP_LEVEL = 1, PERL_SORT_BLOCK };
#define PERL_BLOCK_SHIFT 48
#define PERL_TEXT_BYTES 1024

/* An XPVCV, an XPVGV, an xpvhv_with_aux and the head of a HEK, as far as they are needed. */
struct perl_sub {
	__u64 unused[4], package, start, root, name, file, pads, outside;
	__u32 sequence, flags;
};

struct perl_glob {
	__u64 unused[4], name, package;
};

struct perl_package {
	__u64 unused[4], name, more_unused[2];
	__s32 iterator, names;
};

struct perl_key {
	__u32 hash, length;
};

enum { PERL_SUB_HAS_KEY = 0x8000 };

/* The same as printOf. The sequence number grows with each block that is compiled. */
INLINE __u32 perl_print(struct perl_sub *sub) { return mix(mix(sub->name, sub->root), sub->sequence); }

/* The same as readPath. Leaves the text in s->copy, and returns its size with the zero that ends it. */
INLINE __s64 perl_read_path(struct scratch *s, __u64 address)
{
	return may_be_address(address) ? bpf_probe_read_user_str(s->copy.bytes, PERL_TEXT_BYTES, (void *)address) : 0;
}

/* The same as printOfPath: the length and the last bytes. */
GLOBAL __u64 perl_print_path(struct scratch *s, __u64 address)
{
	if (!s)
		return 0;
	__s64 size = perl_read_path(s, address);
	__u64 hash = size;
#pragma nounroll
	for (__s64 i = 1; i <= 32 && i <= size; i++)
		hash = mix(hash, s->copy.bytes[(size - i) & (PERL_TEXT_BYTES - 1)]);
	return (__u32)hash;
}

GLOBAL int perl_copy_path(struct scratch *s, __u64 address)
{
	__s64 size = s ? perl_read_path(s, address) : 0;
	return size > 0 && copy_code_bytes(s, address, size);
}

/* A zero and a byte of flags follow the text. */
GLOBAL int perl_copy_key(struct scratch *s, __u64 address)
{
	struct perl_key key;
	return s && may_be_address(address) && READ(key, address) && key.length <= PERL_TEXT_BYTES &&
	       copy_code_bytes(s, address, sizeof(key) + key.length + 2);
}

/* Copies a value's head and so much of its body, and returns where the body is. */
GLOBAL __u64 perl_copy_value(struct scratch *s, __u64 head, __u64 size)
{
	__u64 body = user_word(head);
	return s && body && copy_code_bytes(s, head, 16) && copy_code_bytes(s, body, size) ? body : 0;
}

GLOBAL int perl_copy_package(struct scratch *s, __u64 head)
{
	struct perl_package package;
	if (!s || !READ(package, perl_copy_value(s, head, sizeof(package))))
		return 0;
	if (package.names && copy_code_bytes(s, package.name, sizeof(__u64)))
		package.name = user_word(package.name);
	return perl_copy_key(s, package.name);
}

#define PERL_WORD(address, type, field) user_word((address) + __builtin_offsetof(struct type, field))

GLOBAL int perl_copy_code(struct scratch *s)
{
	if (!s)
		return 0;
	__u64 code = s->script.code;
	if (code >> PERL_BLOCK_SHIFT) {
		perl_copy_path(s, code & ((1ULL << PERL_BLOCK_SHIFT) - 1));
		return 0;
	}
	if (!copy_code_bytes(s, code, sizeof(struct perl_sub)))
		return 0;
	struct perl_sub *sub = (void *)copied_words(s);
	__u64 name = sub->name, package = sub->package, file = sub->file;
	if (!(sub->flags & PERL_SUB_HAS_KEY)) {
		__u64 glob = perl_copy_value(s, name, sizeof(struct perl_glob));
		name = PERL_WORD(glob, perl_glob, name);
		package = PERL_WORD(glob, perl_glob, package);
	}
	perl_copy_key(s, name);
	perl_copy_package(s, package);
	perl_copy_path(s, file);
	return 0;
}
