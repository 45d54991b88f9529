/* From an address to what the virtual machine keeps there. cache.go and method.go do the same in Go. */
#pragma once

#include "../../core/instances.h"
#include "../../core/memory.h"

/* The top two bits of a print say what kind of object has it. */
#define HOTSPOT_PRINT(kind, bits) ((__u32)(kind) << 30 | ((__u32)(bits) & 0x3fffffff))
enum hotspot_kind { HOTSPOT_METHOD = 1, HOTSPOT_NMETHOD, HOTSPOT_STUB };

#define HOTSPOT_FIELD(type, h, field) (*(type *)((void *)(h)->header + (h)->build.field % HOTSPOT_HEADER_BYTES))
#define HOTSPOT_FREE_SEGMENT 0xff
#define HOTSPOT_STATE_WORDS 10
#define HOTSPOT_MAX_HOPS 1024
#define HOTSPOT_MAX_FRAME_WORDS (1 << 17)

INLINE int hotspot_read_header(struct hotspot_walk *h, __u64 address, __u64 size)
{
	OPAQUE(size);
	return size <= HOTSPOT_HEADER_BYTES && !bpf_probe_read_user(h->header, size, (void *)address);
}

GLOBAL int hotspot_load_heap(struct scratch *s, __u64 index, __u64 address)
{
	if (!s || index >= HOTSPOT_HEAPS)
		return 0;
	struct hotspot_walk *h = &s->hotspot;
	struct hotspot_heap *heap = &h->heaps[index];
	heap->size = 0;
	if (!may_be_address(address) || !hotspot_read_header(h, address, h->build.heap_shift + 4))
		return 0;
	heap->start = HOTSPOT_FIELD(__u64, h, heap_start);
	heap->size = HOTSPOT_FIELD(__u64, h, heap_end) - heap->start;
	heap->state = address + h->build.heap_shift;
	heap->map = HOTSPOT_FIELD(__u64, h, heap_map);
	heap->shift = HOTSPOT_FIELD(__u32, h, heap_shift) % 64;
	return 0;
}

/*
 * Finds the code cache and the interpreter, and returns whether the build is known. The interpreter gives the room that it
 * has not used to other code, so what is found is kept only once a walk has shown that Java runs.
 */
GLOBAL int hotspot_load(struct scratch *s)
{
	if (!s)
		return 0;
	struct hotspot_walk *h = &s->hotspot;
	struct hotspot_build *b = &h->build;
	struct instance *in = &s->space.instances[RUNTIME_hotspot];
	if (h->file == in->file && h->owner == s->space.id && h->has_started)
		return 1;
	struct runtime_file *file = runtime_file_of(in->file);
	if (!file)
		return 0;
	*b = file->build.hotspot;
	h->file = in->file;
	h->owner = s->space.id;
	__u64 queue = user_word(in->bias + b->interpreter), list = in->bias + b->heaps, count = 1;
	h->interpreter = user_word(queue + b->queue_start);
	h->interpreter_size = (__u32)user_word(queue + b->queue_size);
	h->call_return = user_word(in->bias + b->call_return);
	h->collections_address = user_word(in->bias + b->collected_heap) + b->collections;
	h->has_started = 0;
	if (!b->has_one_heap) {
		list = user_word(list);
		count = (__u32)user_word(list + b->array_length);
		list = user_word(list + b->array_data);
	}
#pragma nounroll
	for (__u64 i = 0; i < HOTSPOT_HEAPS; i++)
		hotspot_load_heap(s, i, user_word(choose(i < count, list + 8 * i, 0)));
	return 1;
}

/*
 * A memo about a method or its code holds for an era. Only a collection frees a method, and from JDK 20 on its code too.
 * Before that a sweeper frees code, which shows in the heap's free list and counts.
 */
GLOBAL int hotspot_find_eras(struct scratch *s)
{
	if (!s)
		return 0;
	struct hotspot_walk *h = &s->hotspot;
	__u32 collections = 0;
	(void)READ(collections, h->collections_address);
	__u64 era = h->era = mix(mix(GOLDEN, h->owner), (__u64)s->epoch << 32 | collections);
#pragma nounroll
	for (__u64 i = 0; i < HOTSPOT_HEAPS && h->build.heap_state_bytes && h->heaps[i].size; i++) {
		__u64 state[HOTSPOT_STATE_WORDS] = {}, size = h->build.heap_state_bytes;
		OPAQUE(size);
		if (size > sizeof(state))
			size = sizeof(state);
		bpf_probe_read_user(state, size, (void *)h->heaps[i].state);
#pragma unroll
		for (int j = 0; j < HOTSPOT_STATE_WORDS; j++)
			era = mix(era, state[j]);
	}
	h->code_era = mix(era, 1);
	return 0;
}

/* Returns HOTSPOT_HEAPS for an address outside the code cache. */
GLOBAL __u64 hotspot_heap_of(struct scratch *s, __u64 address)
{
	if (!s)
		return HOTSPOT_HEAPS;
	__u64 i = 0;
#pragma nounroll
	while (i < HOTSPOT_HEAPS && address - s->hotspot.heaps[i].start >= s->hotspot.heaps[i].size)
		i++;
	return i;
}

INLINE int hotspot_is_code(struct scratch *s, __u64 address) { return hotspot_heap_of(s, address) < HOTSPOT_HEAPS; }
INLINE int hotspot_is_interpreter(struct hotspot_walk *h, __u64 address) { return address - h->interpreter < h->interpreter_size; }

/* Sets the walk's blob from a block, if that is in use and holds the site. */
GLOBAL int hotspot_open_block(struct scratch *s, __u64 block, __u64 site)
{
	if (!s)
		return 0;
	struct hotspot_walk *h = &s->hotspot;
	struct hotspot_blob *blob = &h->blob;
	blob->size = 0;
	if (!hotspot_read_header(h, block, h->build.header_bytes) || HOTSPOT_FIELD(__u8, h, block_used) != 1)
		return 0;
	blob->address = block + h->build.block_bytes;
	__u32 size = HOTSPOT_FIELD(__u32, h, blob_size), words = HOTSPOT_FIELD(__u32, h, blob_frame_size);
	if (site - blob->address >= size)
		return 0;
	/* The low half of a pointer, less that of the blob's address, is an offset. */
	__u32 base = h->build.has_pointers * (__u32)blob->address;
	blob->size = size;
	blob->name = HOTSPOT_FIELD(__u64, h, blob_name);
	blob->frame_bytes = words < HOTSPOT_MAX_FRAME_WORDS ? 8 * words : 0;
	blob->frame_complete = HOTSPOT_FIELD(__u32, h, blob_code) - base + HOTSPOT_FIELD(__u16, h, blob_frame_complete);
	blob->deopt_handler = HOTSPOT_FIELD(__u32, h, deopt_handler) - base;
	blob->deopt_handle_handler = HOTSPOT_FIELD(__u32, h, deopt_handle_handler) - base;
	blob->original_pc = HOTSPOT_FIELD(__u32, h, original_pc);
	blob->is_method = HOTSPOT_FIELD(__u16, h, blob_header_size) == h->build.nmethod_bytes;
	blob->print = blob->is_method ? HOTSPOT_PRINT(HOTSPOT_NMETHOD, HOTSPOT_FIELD(__u32, h, compile_id))
				      : HOTSPOT_PRINT(HOTSPOT_STUB, mix(blob->name, size));
	return 1;
}

/* The segment map has a byte for each segment, which says how far to go back towards the block's first. */
INLINE int hotspot_hop(struct scratch *s)
{
	struct hotspot_walk *h = &s->hotspot;
	__u8 back;
	if (h->cursor < h->bound || !READ(back, h->cursor) || back == HOTSPOT_FREE_SEGMENT) {
		h->cursor = 0;
		return 1;
	}
	h->cursor -= back;
	return !back;
}
LOOP_BODY(hotspot_hop)

/* Sets the walk's blob. A memo spares the search, but code is freed and its place reused, so the header must bear it out. */
GLOBAL int hotspot_find_blob(struct scratch *s, __u64 site)
{
	if (!s)
		return 0;
	struct hotspot_walk *h = &s->hotspot;
	if (site - h->blob.address < h->blob.size)
		return 1;
	/* No segment is smaller than this, so all that share the key share the block. */
	__u64 line = site & ~63ULL, key = mix(h->owner * GOLDEN, line), memo = recall(key);
	if (memo && hotspot_open_block(s, line - (memo >> 32), site) && h->blob.print == (__u32)memo)
		return 1;
	__u64 index = hotspot_heap_of(s, site);
	h->blob.size = 0;
	if (index >= HOTSPOT_HEAPS)
		return 0;
	struct hotspot_heap *heap = &h->heaps[index];
	h->bound = heap->map;
	h->cursor = heap->map + ((site - heap->start) >> heap->shift);
	LOOP(hotspot_hop, HOTSPOT_MAX_HOPS, s);
	__u64 block = heap->start + ((h->cursor - heap->map) << heap->shift);
	if (!h->cursor || !hotspot_open_block(s, block, site))
		return 0;
	memorise(key, (line - block) << 32 | h->blob.print);
	return 1;
}

/* A symbol's address and its random hash, or zero if it cannot be read. */
GLOBAL __u64 hotspot_symbol_print(__u64 slot, __u64 hash_offset)
{
	__u64 symbol;
	__u16 hash;
	if (!may_be_address(slot) || !READ(symbol, slot))
		return 0;
	symbol &= ~1ULL;
	return may_be_address(symbol) && READ(hash, symbol + hash_offset) ? symbol << 16 | hash : 0;
}

INLINE __u64 hotspot_bytecode_key(struct hotspot_walk *h, __u64 method, __u64 bcp) { return mix(h->era, method) + (bcp << 4); }

/* Returns a method's print and, in the high half, the index of a bytecode in it; or zero if the bytecode is not its own. */
GLOBAL __u64 hotspot_find_bytecode(struct scratch *s, __u64 method, __u64 bcp)
{
	if (!s || !may_be_address(method))
		return 0;
	struct hotspot_walk *h = &s->hotspot;
	struct hotspot_build *b = &h->build;
	__u64 key = hotspot_bytecode_key(h, method, bcp), memo = recall(key);
	if (memo)
		return memo;
	__u64 constant = user_word(method + b->method_constant);
	if (!may_be_address(constant) || !hotspot_read_header(h, constant, b->constant_bytes))
		return 0;
	/* A native method has none, and during a collection JDK 8 keeps the index itself. */
	__u64 index = bcp >> 16 ? bcp - constant - b->constant_bytes : bcp, size = HOTSPOT_FIELD(__u16, h, constant_code_size);
	if (index > size)
		return 0;
	__u64 pool = HOTSPOT_FIELD(__u64, h, constant_pool), name = HOTSPOT_FIELD(__u16, h, constant_name);
	__u64 print = mix(mix(constant, pool), name << 16 | size);
	__u64 own = hotspot_symbol_print(pool + b->pool_bytes + 8 * name, b->symbol_hash);
	__u64 holder = hotspot_symbol_print(user_word(pool + b->pool_holder) + b->class_name, b->symbol_hash);
	/* Names in the shared archive may not be mapped yet, but those classes are never unloaded. */
	if (own && holder)
		print = mix(mix(print, own), holder);
	memo = index << 32 | HOTSPOT_PRINT(HOTSPOT_METHOD, print);
	memorise(key, memo);
	return memo;
}
