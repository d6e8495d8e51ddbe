/* A small HTTP/1.1 server in plain blocking calls. Nothing in http.c knows about cogo: run in a
 * task, each call that would block parks only that task. */
#ifndef EXAMPLES_HTTP_H
#define EXAMPLES_HTTP_H

#include <netinet/in.h>

/* Listens on the loopback address at `port`, or at any free port for 0, and stores where in
 * `address`. Returns the socket, or -1 with errno set. */
int http_listen(int port, struct sockaddr_in *address);

/* Answers each request for TARGET with "Hello, TARGET\n" until the connection ends, and closes it.
 * The argument is the descriptor. */
void *http_serve(void *connection);

/* Raises the process's limit on descriptors as far as it may, and returns it. */
long raise_descriptor_limit(void);

#endif
