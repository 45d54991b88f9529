/* Copying what names a method, for a process that is gone by the time user space looks. */
#pragma once

#include "../../core/script.h"
#include "code.h"

#define HOTSPOT_LINE_BYTES 256
#define HOTSPOT_STUB_NAME_BYTES 64
/* Inlined methods are copied for small compiled methods only, and so many for one stack. */
#define HOTSPOT_TABLE_ENTRIES 24
#define HOTSPOT_INLINED_COPIES 128

/* Copies a pointer to a symbol, and the symbol. */
GLOBAL int hotspot_copy_symbol(struct scratch *s, __u64 pointer)
{
	if (!s || !may_be_address(pointer) || !copy_code_bytes(s, pointer, 8))
		return 0;
	struct hotspot_build *b = &s->hotspot.build;
	__u64 symbol = *copied_words(s) & ~1ULL;
	return may_be_address(symbol) && copy_code_bytes(s, symbol, b->symbol_text + (__u16)user_word(symbol + b->symbol_length));
}

/* Copies what the methods of a constant pool share, and returns whether that has a class. */
INLINE int hotspot_copy_class(struct scratch *s, __u64 pool)
{
	struct hotspot_build *b = &s->hotspot.build;
	__u64 holder = user_word(pool + b->pool_holder);
	if (!hotspot_copy_symbol(s, holder + b->class_name))
		return 0;
	copy_code_bytes(s, pool, b->pool_bytes);
	if (copy_code_bytes(s, choose(b->class_source != 0, holder, pool) + b->class_source + b->pool_source, 2))
		hotspot_copy_symbol(s, pool + b->pool_bytes + 8 * (__u16)*copied_words(s));
	return 1;
}

GLOBAL int hotspot_copy_method(struct scratch *s, __u64 method)
{
	if (!s)
		return 0;
	struct hotspot_walk *h = &s->hotspot;
	struct hotspot_build *b = &h->build;
	__u64 constant = user_word(method + b->method_constant);
	if (!may_be_address(constant) || !hotspot_read_header(h, constant, b->constant_bytes))
		return 0;
	__u64 pool = HOTSPOT_FIELD(__u64, h, constant_pool);
	if (!pool || (pool != h->copied_pool && !hotspot_copy_class(s, pool)))
		return 0;
	h->copied_pool = pool;
	hotspot_copy_symbol(s, pool + b->pool_bytes + 8 * HOTSPOT_FIELD(__u16, h, constant_name));
	copy_code_bytes(s, method + b->method_constant, 8);
	copy_code_bytes(s, constant, b->constant_bytes);
	copy_code_bytes(s, constant + b->constant_bytes + HOTSPOT_FIELD(__u16, h, constant_code_size), HOTSPOT_LINE_BYTES);
	return 1;
}

/* Returns where a part of a compiled method begins, as part.in does in compiled.go. */
GLOBAL __u64 hotspot_find_part(__u64 blob, __u64 pointer, __u64 offset, __u64 short_offset)
{
	__u64 address = pointer ? user_word(blob + pointer) : blob;
	if (offset)
		address += (__u32)user_word(blob + offset);
	return short_offset ? address + (__u16)user_word(blob + short_offset) : address;
}

#define HOTSPOT_PART(s, part) \
	hotspot_find_part((s)->script.code, (s)->hotspot.build.part.pointer, (s)->hotspot.build.part.offset, (s)->hotspot.build.part.short_offset)

/* A compiled method's table has classes among its methods, and no stated length. What is no method leads nowhere. */
INLINE int hotspot_copy_inlined(struct scratch *s)
{
	struct hotspot_walk *h = &s->hotspot;
	__u64 entry = user_word(h->cursor);
	if (entry && !may_be_address(entry))
		return 1;
	if (hotspot_copy_method(s, entry))
		h->inlined_copies++;
	h->cursor += 8;
	return h->inlined_copies >= HOTSPOT_INLINED_COPIES;
}
LOOP_BODY(hotspot_copy_inlined)

/* For HOOK_COPY_CODE. It is inlined, since Linux 6.1 allows no deeper calls. */
INLINE void hotspot_copy_code(struct scratch *s)
{
	struct hotspot_walk *h = &s->hotspot;
	struct hotspot_build *b = &h->build;
	__u64 code = s->script.code, block = code - b->block_bytes;
	if (!hotspot_is_code(s, code)) {
		hotspot_copy_method(s, code);
		return;
	}
	if (!copy_code_bytes(s, block, b->block_bytes + b->nmethod_bytes + 8))
		return;
	if ((__u16)user_word(block + b->blob_header_size) != b->nmethod_bytes) {
		copy_code_bytes(s, user_word(block + b->blob_name), HOTSPOT_STUB_NAME_BYTES);
		return;
	}
	hotspot_copy_method(s, user_word(code + b->nmethod_method));
	__u64 start = HOTSPOT_PART(s, places);
	if (!copy_code_bytes(s, start, HOTSPOT_PART(s, places_end) - start))
		return;
	start = HOTSPOT_PART(s, scopes);
	if (!copy_code_bytes(s, start, HOTSPOT_PART(s, scopes_end) - start))
		return;
	h->cursor = HOTSPOT_PART(s, methods);
	if (copy_code_bytes(s, h->cursor, 8 * HOTSPOT_TABLE_ENTRIES))
		LOOP(hotspot_copy_inlined, HOTSPOT_TABLE_ENTRIES, s);
}
