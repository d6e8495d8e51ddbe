/* Listening, dialling and looking up by name.
 *
 * A network is "tcp", "udp", either with "4" or "6" after it for one IP version, or "unix",
 * "unixgram" or "unixpacket". An IP address is "host:port", as in "example.org:443",
 * "192.0.2.1:http", "[::1]:80" or ":8080". A unix address is a path, or "@name" in the abstract
 * namespace.
 *
 * Besides the kernel's errors, -ETIMEDOUT and -ECANCELED, a call gives -EPROTONOSUPPORT for an
 * unknown network, -EINVAL for a malformed address, -ENAMETOOLONG for one that is too long, -ENXIO
 * if there is no such host or service, and -EAGAIN if the name server fails. */
#ifndef COGO_NET_H
#define COGO_NET_H

#include <cogo/deadline.h>

#include <sys/socket.h>

/** A socket address of any family, in the form that co_connect and co_sendto take. */
typedef struct co_address {
    union {
        struct sockaddr any;
        struct sockaddr_storage storage;
    };
    socklen_t size;
} co_address;

/** Room for the text of any address, with its terminator. */
#define CO_ADDRESS_TEXT_SIZE 112

/** Returns a close-on-exec socket that listens on `address`, or for datagrams is bound to it. An
 * empty host means every interface, in both IP versions unless the network names one. Of a name's
 * addresses it takes one, IPv4 by preference. Port 0 takes a free port: see co_local_address. TCP
 * gets SO_REUSEADDR, and TCP_NODELAY, which accepted connections inherit. A unix socket's file is
 * the caller's to remove. The deadline is for the look-up. */
CO_API int co_listen(const char *network, const char *address, co_deadline deadline);

/** Returns a close-on-exec socket that is connected to `address`; TCP gets TCP_NODELAY. An empty
 * host means loopback. It tries each of the host's addresses in turn, with an equal share of the
 * time left but two seconds at least. If all fail the error is that of the first one that this
 * machine could try. */
CO_API int co_dial(const char *network, const char *address, co_deadline deadline);

/** Stores up to `capacity` of the addresses that co_dial would try, in that order, and returns the
 * number stored, which is at least 1. Names go to getaddrinfo on the blocking pool, which finishes
 * by itself if the wait ends early; numbers never wait. */
CO_API int co_lookup(const char *network, const char *address, co_address *found, size_t capacity,
                     co_deadline deadline);

/** The address that a socket is bound to. Returns 0 or an error. */
CO_API int co_local_address(int fd, co_address *address);

/** The address that a socket is connected to. Returns 0 or an error. */
CO_API int co_peer_address(int fd, co_address *address);

/** Writes an address in the form that co_dial takes, and returns the length of the text. An
 * unnamed unix socket gives "". Fails with -ENOSPC or -EAFNOSUPPORT. */
CO_API int co_address_text(const co_address *address, char *text, size_t size);

#endif
