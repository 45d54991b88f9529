/* The library that is preloaded into a command. It passes every call on to the program's own allocator. */
#include "choose.h"
#include "lookup.h"

#define NEWS(X) \
	X(_Znwm) X(_Znam) X(_ZnwmRKSt9nothrow_t) X(_ZnamRKSt9nothrow_t) X(_ZnwmSt11align_val_t) X(_ZnamSt11align_val_t) \
	X(_ZnwmSt11align_val_tRKSt9nothrow_t) X(_ZnamSt11align_val_tRKSt9nothrow_t)
#define FREES(X) \
	X(free) X(_ZdlPv) X(_ZdaPv) X(_ZdlPvm) X(_ZdaPvm) X(_ZdlPvRKSt9nothrow_t) X(_ZdaPvRKSt9nothrow_t) \
	X(_ZdlPvSt11align_val_t) X(_ZdaPvSt11align_val_t) X(_ZdlPvmSt11align_val_t) X(_ZdaPvmSt11align_val_t) \
	X(_ZdlPvSt11align_val_tRKSt9nothrow_t) X(_ZdaPvSt11align_val_tRKSt9nothrow_t)
#define FUNCTIONS(X) \
	X(malloc) X(calloc) X(realloc) X(reallocarray) X(memalign) X(aligned_alloc) X(posix_memalign) X(valloc) X(pvalloc) \
	X(strdup) X(strndup) X(mmap) X(mremap) X(munmap) NEWS(X) FREES(X)

#define NUMBER(name) NEXT_##name,
#define NAME(name) #name,
enum function { FUNCTIONS(NUMBER) FUNCTION_COUNT };
static const char *const names[] = {FUNCTIONS(NAME)};

/* All arguments are integers in registers, so one type serves every function. */
typedef uintptr_t word;
typedef void *(*function)(word, word, word, word, word, word);

static function next[FUNCTION_COUNT];
/* The library whose malloc comes next. */
static struct {
	uintptr_t start, size;
} allocator;
/* Set where the program has a malloc of its own, which is probed instead. */
static int is_bypassed;
static int is_resolved;

static void resolve_in(const struct object *object, const struct exports *e)
{
	for (int i = 0; i < FUNCTION_COUNT; i++) {
		Elf64_Sym *symbol = next[i] ? 0 : find_export(e, names[i]);
		/* Code lies before the dynamic section. */
		if (symbol && i == NEXT_malloc)
			allocator.start = object->base, allocator.size = (uintptr_t)object->dynamic - object->base;
		if (symbol)
			next[i] = address_of(object, symbol);
	}
}

/* The first call comes before a second thread can have been started. A later one finds what has been loaded since. */
static __attribute__((noinline, cold)) function resolve(enum function wanted)
{
	struct exports own, e;
	own.symbols = 0;
	for (const struct object *object = first_object(); object; object = object->next) {
		if (object->dynamic == _DYNAMIC) {
			read_exports(object, &own);
			continue;
		}
		read_exports(object, &e);
		Elf64_Sym *clock = find_export(&e, "__vdso_clock_gettime");
		if (clock)
			read_clock = address_of(object, clock);
		if (own.symbols)
			resolve_in(object, &e);
		else
			is_bypassed |= find_export(&e, "malloc") != 0;
	}
	for (int i = 0; !is_resolved && i < FUNCTION_COUNT; i++)
		if (!next[i])
			withdraw(&own, names[i]);
	is_resolved = 1;
	return next[wanted];
}

static __attribute__((constructor)) void resolve_early(void)
{
	if (!is_resolved)
		resolve(NEXT_malloc);
}

#define NEXT(name) (__builtin_expect(!!next[NEXT_##name], 1) ? next[NEXT_##name] : resolve(NEXT_##name))
#define CALL(name, a, b, c) ((void *(*)(word, word, word))NEXT(name))((word)(a), (word)(b), (word)(c))

/* One function may be built on another, which has then counted the block. No flag is held, since new can throw. */
#define COUNTED(call, size) \
	({ \
		thread.last = 0; \
		void *block = call; \
		if (block && block != thread.last && !is_bypassed) \
			count_block(block, size); \
		block; \
	})

static inline int is_in_allocator(void *code) { return (uintptr_t)code - allocator.start < allocator.size; }

static size_t length_of(const char *text)
{
	size_t length = 0;
	while (text[length])
		length++;
	return length;
}

EXPORTED void *malloc(size_t size) { return COUNTED(CALL(malloc, size, 0, 0), size); }
EXPORTED void *valloc(size_t size) { return COUNTED(CALL(valloc, size, 0, 0), size); }
EXPORTED void *pvalloc(size_t size) { return COUNTED(CALL(pvalloc, size, 0, 0), size); }
EXPORTED void *calloc(size_t count, size_t size) { return COUNTED(CALL(calloc, count, size, 0), count * size); }
EXPORTED void *memalign(size_t alignment, size_t size) { return COUNTED(CALL(memalign, alignment, size, 0), size); }
EXPORTED void *aligned_alloc(size_t alignment, size_t size) { return COUNTED(CALL(aligned_alloc, alignment, size, 0), size); }
/* mimalloc has its own of these two. */
EXPORTED char *strdup(const char *text) { return COUNTED(CALL(strdup, text, 0, 0), length_of(block) + 1); }
EXPORTED char *strndup(const char *text, size_t most) { return COUNTED(CALL(strndup, text, most, 0), length_of(block) + 1); }

EXPORTED int posix_memalign(void **result, size_t alignment, size_t size)
{
	int error;
	(void)COUNTED((error = (int)(word)CALL(posix_memalign, result, alignment, size)) ? 0 : *result, size);
	return error;
}

EXPORTED void *realloc(void *old, size_t size)
{
	forget_block(old);
	return COUNTED(CALL(realloc, old, size, 0), size);
}

EXPORTED void *reallocarray(void *old, size_t count, size_t size)
{
	forget_block(old);
	return COUNTED(CALL(reallocarray, old, count, size), count * size);
}

/* An operator new that is not the allocator's calls malloc, or has a heap whose frees may not be seen. */
#define NEW(name) \
	EXPORTED void *name(size_t size, word b, word c) \
	{ \
		return is_in_allocator(NEXT(name)) ? COUNTED(CALL(name, size, b, c), size) : CALL(name, size, b, c); \
	}
NEWS(NEW)

#define FREE(name) \
	EXPORTED void name(void *block, word b, word c) \
	{ \
		forget_block(block); \
		CALL(name, block, b, c); \
	}
FREES(FREE)

#define FAILED ((void *)-1)

/* Reservations, stacks and the allocator's own supply are not blocks. maps_a_block in BPF has the same rule. */
EXPORTED void *mmap(word address, size_t size, word protection, word flags, word file, word offset)
{
	enum { WRITE = 2, FIXED = 0x10, ANONYMOUS = 0x20, NORESERVE = 0x4000, STACK = 0x20000 };
	void *block = NEXT(mmap)(address, size, protection, flags, file, offset);
	if (block != FAILED && protection & WRITE && (flags & (FIXED | ANONYMOUS | NORESERVE | STACK)) == ANONYMOUS && !is_bypassed &&
	    !is_in_allocator(__builtin_return_address(0)))
		count_block(block, size);
	return block;
}
EXPORTED void *mmap64(word, size_t, word, word, word, word) __attribute__((alias("mmap")));

EXPORTED int munmap(void *block, size_t size)
{
	forget_block(block);
	return (int)(word)CALL(munmap, block, size, 0);
}

/* Whether a mapping is anonymous is known only if it was sampled, as a large one always is. */
EXPORTED void *mremap(word old, size_t old_size, size_t size, word flags, word address)
{
	int was_sampled = old && remove_sampled(old);
	if (was_sampled)
		stackweave_released(old);
	void *block = NEXT(mremap)(old, old_size, size, flags, address, 0);
	if (was_sampled && block != FAILED)
		count_block(block, size);
	return block;
}
