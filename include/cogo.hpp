// cogo for C++17: tasks, channels and scopes in the manner of the standard library. With C++20 it
// also has coroutines. It is headers only, over the C API of <cogo.h>. docs/cxx.md is its guide.
//
// A wait that can end early returns a cogo::result, which says whether it was cancelled, timed out
// or failed. Exceptions are for a lack of resources, for bad arguments and for what the program's
// own code throws. Under -fno-exceptions, what would throw prints a message and aborts.
#ifndef COGO_HPP
#define COGO_HPP

#if !defined(__cplusplus) || __cplusplus < 201703L
#error "<cogo.hpp> needs C++17 or later; C and older C++ use <cogo.h>"
#else

#include <cogo.h>

#include <cogo/cxx/chan.hpp>
#include <cogo/cxx/future.hpp>
#include <cogo/cxx/generator.hpp>
#include <cogo/cxx/io.hpp>
#include <cogo/cxx/local.hpp>
#include <cogo/cxx/mutex.hpp>
#include <cogo/cxx/parallel.hpp>
#include <cogo/cxx/pool.hpp>
#include <cogo/cxx/result.hpp>
#include <cogo/cxx/runtime.hpp>
#include <cogo/cxx/scope.hpp>
#include <cogo/cxx/select.hpp>
#include <cogo/cxx/sync.hpp>
#include <cogo/cxx/task.hpp>
#include <cogo/cxx/this_task.hpp>
#include <cogo/cxx/time.hpp>

#if defined(__cpp_impl_coroutine) && __has_include(<coroutine>)
#define COGO_HAS_COROUTINES 1
#include <cogo/cxx/awaitables.hpp>
#include <cogo/cxx/coroutine.hpp>
#else
#define COGO_HAS_COROUTINES 0
#endif

#endif
#endif
