/* Code generated from userspace/internal/runtimes/all; DO NOT EDIT. */
#pragma once

#include "haskell/state.h"
#include "golang/state.h"
#include "python/state.h"
#include "hotspot/state.h"
#include "v8/state.h"
#include "ruby/state.h"
#include "php/state.h"
#include "perl/state.h"
#include "beam/state.h"
#include "luajit/state.h"
#include "otel/state.h"

enum runtime {
	RUNTIME_haskell = 0,
	RUNTIME_golang = 1,
	RUNTIME_python = 2,
	RUNTIME_hotspot = 3,
	RUNTIME_v8 = 4,
	RUNTIME_ruby = 5,
	RUNTIME_php = 6,
	RUNTIME_perl = 7,
	RUNTIME_beam = 8,
	RUNTIME_luajit = 9,
	RUNTIME_otel = 10,
	RUNTIME_COUNT
};

#define RUNTIME_WALKS struct haskell_walk haskell; struct golang_walk golang; struct python_walk python; struct hotspot_walk hotspot; struct v8_walk v8; struct ruby_walk ruby; struct php_walk php; struct perl_walk perl; struct beam_walk beam; struct luajit_walk luajit; struct otel_walk otel;
#define RUNTIME_BUILDS struct golang_build golang; struct python_build python; struct hotspot_build hotspot; struct v8_build v8; struct ruby_build ruby; struct php_build php; struct perl_build perl; struct beam_build beam; struct luajit_build luajit; struct otel_build otel;
