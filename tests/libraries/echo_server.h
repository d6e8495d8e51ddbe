/* A server on loopback that answers each request with its own text. It runs on plain threads of the
 * test's process. It takes a bare line, or an HTTP POST whose body is the line, and ends the
 * process if a request arrives twice. */
#pragma once

#include "harness.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Returns the port, which is one of 127.0.0.1. */
int start_echo_server(bool with_tls);

#ifdef __cplusplus
}
#endif
