#ifndef BENCH_FLOOR_SERVERS_H
#define BENCH_FLOOR_SERVERS_H

/* Each is the first task of its server. */
void http(long unused);
void proxy(long unused);
void fanout(long unused);

#endif
