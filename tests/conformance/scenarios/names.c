/* Name look-ups. Only localhost is ever resolved. */
#include "../harness.h"

#include <netdb.h>

static void resolve_localhost(void *index)
{
    struct addrinfo hints = {.ai_family = AF_INET, .ai_socktype = SOCK_STREAM}, *found;
    char name[] = "localhost";
    CHECK(getaddrinfo(name, "80", &hints, &found) == 0);
    struct sockaddr_in *address = (struct sockaddr_in *)found->ai_addr;
    CHECK(address->sin_addr.s_addr == htonl(INADDR_LOOPBACK) && address->sin_port == htons(80));
    freeaddrinfo(found);
}

SCENARIO(many_tasks_resolve_a_name)
{
    run_many(64, resolve_localhost);
}

SCENARIO(getaddrinfo_reports_its_errors)
{
    struct addrinfo *found;
    CHECK(getaddrinfo(NULL, NULL, NULL, &found) == EAI_NONAME);
    CHECK(getaddrinfo("localhost", NULL, &(struct addrinfo){.ai_flags = AI_NUMERICHOST}, &found) ==
          EAI_NONAME);
    CHECK(getaddrinfo("localhost", NULL, &(struct addrinfo){.ai_family = 999}, &found) ==
          EAI_FAMILY);
}

static void name_loopback(void *index)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(81), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    char host[NI_MAXHOST], service[8];
    CHECK(getnameinfo((struct sockaddr *)&address, sizeof address, host, sizeof host, service,
                      sizeof service, NI_NUMERICSERV) == 0);
    CHECK(strncmp(host, "localhost", 9) == 0 && strcmp(service, "81") == 0);
    CHECK(getnameinfo((struct sockaddr *)&address, sizeof address, host, 2, NULL, 0, 0) ==
          EAI_OVERFLOW);
}

SCENARIO(many_tasks_name_an_address)
{
    run_many(8, name_loopback);
}

static bool is_loopback(const struct hostent *host)
{
    in_addr_t loopback = htonl(INADDR_LOOPBACK);
    return host && host->h_addrtype == AF_INET && strncmp(host->h_name, "localhost", 9) == 0 &&
           host->h_aliases && memcmp(host->h_addr_list[0], &loopback, sizeof loopback) == 0;
}

SCENARIO(the_old_look_ups_work)
{
    in_addr_t loopback = htonl(INADDR_LOOPBACK);
    CHECK(is_loopback(gethostbyname("localhost")));
    CHECK(is_loopback(gethostbyname2("localhost", AF_INET)));
    CHECK(is_loopback(gethostbyaddr(&loopback, sizeof loopback, AF_INET)));
    h_errno = 0;
    CHECK(!gethostbyname2("127.0.0.1", AF_INET6) && h_errno == HOST_NOT_FOUND);
}

static void look_up_into_own_buffer(void *index)
{
    in_addr_t loopback = htonl(INADDR_LOOPBACK);
    struct hostent host, *found;
    char buffer[1024];
    int error;
    CHECK(gethostbyname_r("localhost", &host, buffer, 8, &found, &error) == ERANGE && !found);
    CHECK(gethostbyname_r("localhost", &host, buffer, sizeof buffer, &found, &error) == 0);
    CHECK(found == &host && is_loopback(found));
    CHECK(host.h_name >= buffer && host.h_name < buffer + sizeof buffer);
    CHECK(!gethostbyname2_r("localhost", AF_INET, &host, buffer, sizeof buffer, &found, &error));
    CHECK(is_loopback(found));
    CHECK(!gethostbyaddr_r(&loopback, 4, AF_INET, &host, buffer, sizeof buffer, &found, &error));
    CHECK(is_loopback(found));
}

SCENARIO(reentrant_look_ups_fill_the_callers_buffer)
{
    run_many(8, look_up_into_own_buffer);
}
