/* Code generated from userspace/internal/runtimes/all; DO NOT EDIT. */
#pragma once

#include "haskell/haskell.h"
#include "golang/golang.h"
#include "python/python.h"
#include "hotspot/hotspot.h"
#include "v8/v8.h"
#include "ruby/ruby.h"
#include "php/php.h"
#include "perl/perl.h"
#include "beam/beam.h"
#include "luajit/luajit.h"
#include "otel/otel.h"

INLINE int ask_runtime(struct scratch *s, __u32 runtime, enum hook hook)
{
	if (runtime == RUNTIME_haskell)
		return haskell_hook(s, hook);
	if (runtime == RUNTIME_golang)
		return golang_hook(s, hook);
	if (is_loaded(RUNTIME_python) && runtime == RUNTIME_python)
		return python_hook(s, hook);
	if (is_loaded(RUNTIME_hotspot) && runtime == RUNTIME_hotspot)
		return hotspot_hook(s, hook);
	if (is_loaded(RUNTIME_v8) && runtime == RUNTIME_v8)
		return v8_hook(s, hook);
	if (is_loaded(RUNTIME_ruby) && runtime == RUNTIME_ruby)
		return ruby_hook(s, hook);
	if (is_loaded(RUNTIME_php) && runtime == RUNTIME_php)
		return php_hook(s, hook);
	if (is_loaded(RUNTIME_perl) && runtime == RUNTIME_perl)
		return perl_hook(s, hook);
	if (is_loaded(RUNTIME_beam) && runtime == RUNTIME_beam)
		return beam_hook(s, hook);
	if (is_loaded(RUNTIME_luajit) && runtime == RUNTIME_luajit)
		return luajit_hook(s, hook);
	if (runtime == RUNTIME_otel)
		return otel_hook(s, hook);
	return DECLINED;
}

INLINE int ask_runtimes(struct scratch *s, enum hook hook)
{
	int answer = DECLINED;
	if (answer == DECLINED)
		answer = haskell_hook(s, hook);
	if (answer == DECLINED)
		answer = golang_hook(s, hook);
	if (is_loaded(RUNTIME_python) && answer == DECLINED)
		answer = python_hook(s, hook);
	if (is_loaded(RUNTIME_hotspot) && answer == DECLINED)
		answer = hotspot_hook(s, hook);
	if (is_loaded(RUNTIME_v8) && answer == DECLINED)
		answer = v8_hook(s, hook);
	if (is_loaded(RUNTIME_ruby) && answer == DECLINED)
		answer = ruby_hook(s, hook);
	if (is_loaded(RUNTIME_php) && answer == DECLINED)
		answer = php_hook(s, hook);
	if (is_loaded(RUNTIME_perl) && answer == DECLINED)
		answer = perl_hook(s, hook);
	if (is_loaded(RUNTIME_beam) && answer == DECLINED)
		answer = beam_hook(s, hook);
	if (is_loaded(RUNTIME_luajit) && answer == DECLINED)
		answer = luajit_hook(s, hook);
	if (answer == DECLINED)
		answer = otel_hook(s, hook);
	return answer;
}

INLINE int tell_runtimes(struct scratch *s, enum hook hook)
{
	int answered = 0;
	answered |= haskell_hook(s, hook) != DECLINED;
	answered |= golang_hook(s, hook) != DECLINED;
	answered |= is_loaded(RUNTIME_python) && python_hook(s, hook) != DECLINED;
	answered |= is_loaded(RUNTIME_hotspot) && hotspot_hook(s, hook) != DECLINED;
	answered |= is_loaded(RUNTIME_v8) && v8_hook(s, hook) != DECLINED;
	answered |= is_loaded(RUNTIME_ruby) && ruby_hook(s, hook) != DECLINED;
	answered |= is_loaded(RUNTIME_php) && php_hook(s, hook) != DECLINED;
	answered |= is_loaded(RUNTIME_perl) && perl_hook(s, hook) != DECLINED;
	answered |= is_loaded(RUNTIME_beam) && beam_hook(s, hook) != DECLINED;
	answered |= is_loaded(RUNTIME_luajit) && luajit_hook(s, hook) != DECLINED;
	answered |= otel_hook(s, hook) != DECLINED;
	return answered;
}
