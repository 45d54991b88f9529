/* Telling one of PHP's functions from another, and copying what names it. code.go reads the copies. */
#pragma once

#include "../../core/script.h"
#include "../../core/view.h"

enum php_view { PHP_FUNCTIONS, PHP_TEXTS };
enum php_function_type { PHP_INTERNAL = 1, PHP_USER = 2, PHP_EVAL = 4 };

#define PHP_TEXT_BYTES 1024

/* The start of a zend_function, of a zend_class_entry and of a zend_string. These have not moved since PHP 7. */
struct php_function {
	__u8 type, unused[7];
	__u64 name, class;
};

struct php_class {
	__u64 unused, name;
};

struct php_text {
	__u64 unused, hash, length;
};

INLINE __u64 php_function_bytes(struct php_build *b) { return b->function_lines + sizeof(__u64); }

/* The same as printOfText. */
INLINE __u64 php_print_name(struct scratch *s, __u64 address)
{
	struct php_text *text = address ? view_of(s, PHP_TEXTS, address, sizeof(*text)) : 0;
	return text ? text->hash + text->length : 0;
}

GLOBAL __u64 php_print_text(struct scratch *s, __u64 address) { return s ? php_print_name(s, address) : 0; }

/* The same as printOf. Without OPcache each request compiles its scripts anew, often to the same addresses. */
INLINE __u32 php_print(struct scratch *s, struct php_function *function)
{
	struct php_walk *p = &s->php;
	if (function->class != p->class)
		p->class_print = php_print_text(s, user_word(function->class + __builtin_offsetof(struct php_class, name)));
	p->class = function->class;
	__u64 hash = mix(mix(function->name, php_print_name(s, function->name)), p->class_print);
	if (function->type == PHP_INTERNAL)
		return hash;
	__u64 file = FIELD(__u64, function, p->build.function_file);
	if (file != p->file_name)
		p->file_print = php_print_text(s, file);
	p->file_name = file;
	return mix(mix(hash, p->file_print), FIELD(__u64, function, p->build.function_lines));
}

GLOBAL int php_copy_text(struct scratch *s, __u64 address)
{
	struct php_text text;
	if (!s || !may_be_address(address) || !READ(text, address))
		return 0;
	return copy_code_bytes(s, address, sizeof(text) + (text.length < PHP_TEXT_BYTES ? text.length : PHP_TEXT_BYTES));
}

GLOBAL int php_copy_code(struct scratch *s)
{
	struct php_function function;
	if (!s || !READ(function, s->script.code))
		return 0;
	struct php_build *b = &s->php.build;
	copy_code_bytes(s, s->script.code, function.type == PHP_INTERNAL ? sizeof(function) : php_function_bytes(b));
	php_copy_text(s, function.name);
	if (function.class && copy_code_bytes(s, function.class, sizeof(struct php_class)))
		php_copy_text(s, user_word(function.class + __builtin_offsetof(struct php_class, name)));
	if (function.type != PHP_INTERNAL)
		php_copy_text(s, user_word(s->script.code + b->function_file));
	return 0;
}
