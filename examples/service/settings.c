/* The command line. */
#include "service.h"

#include <err.h>
#include <getopt.h>
#include <stdlib.h>

struct settings settings = {.listen = "127.0.0.1:8443",
                            .metrics = "127.0.0.1:9090",
                            .request_ms = 1000,
                            .client_ms = 10000,
                            .hedge_ms = 20,
                            .grace_ms = 20000,
                            .rate = 10000,
                            .connections = 500,
                            .pool = 8,
                            .queue = 100};

static const char *upstream;

static const struct {
    const char *name;
    const char **text;
    int *number;
    const char *about;
} options[] = {
    {"certificate", &settings.certificate, NULL, "the PEM file of the certificate chain"},
    {"key", &settings.key, NULL, "the PEM file of its key"},
    {"database", &settings.database, NULL, "a connection string for PostgreSQL"},
    {"upstream", &upstream, NULL, "HOST:PORT of a price server; repeat it for each replica"},
    {"listen", &settings.listen, NULL, "HOST:PORT for HTTPS"},
    {"metrics", &settings.metrics, NULL, "HOST:PORT for metrics, in plain HTTP"},
    {"request-ms", NULL, &settings.request_ms, "the time for working out an answer"},
    {"client-ms", NULL, &settings.client_ms, "the time that a client gets for each of its steps"},
    {"hedge-ms", NULL, &settings.hedge_ms, "the wait before the next replica is asked"},
    {"grace-ms", NULL, &settings.grace_ms, "the time that requests get to finish at shutdown"},
    {"rate", NULL, &settings.rate, "the most requests in a second"},
    {"connections", NULL, &settings.connections, "the most clients at once"},
    {"pool", NULL, &settings.pool, "the most connections to the database"},
    {"queue", NULL, &settings.queue, "the most requests that wait for one of those"},
};

enum { OPTIONS = sizeof options / sizeof *options, LARGEST = 1000000000 };

_Noreturn static void usage(void)
{
    fputs("Usage: service OPTION...\nThe first four options are required.\n", stderr);
    for (int i = 0; i < OPTIONS; i++)
        fprintf(stderr, "  --%-12s %s\n", options[i].name, options[i].about);
    exit(2);
}

static void set(int index, const char *value)
{
    if (options[index].number) {
        long number = take_number(&value);
        if (*value || number < 1 || number > LARGEST)
            errx(2, "--%s takes a number from 1 to %d", options[index].name, LARGEST);
        *options[index].number = (int)number;
    } else if (options[index].text != &upstream) {
        *options[index].text = value;
    } else if (settings.upstream_count < MOST_UPSTREAMS) {
        settings.upstreams[settings.upstream_count++] = value;
    } else {
        errx(2, "--upstream may be given %d times at most", MOST_UPSTREAMS);
    }
}

void settings_read(int argc, char **argv)
{
    struct option known[OPTIONS + 1] = {0};
    for (int i = 0; i < OPTIONS; i++)
        known[i] = (struct option){options[i].name, required_argument, NULL, i};
    for (int index; (index = getopt_long(argc, argv, "", known, NULL)) >= 0;) {
        if (index >= OPTIONS)
            usage();
        set(index, optarg);
    }
    if (optind < argc || !settings.certificate || !settings.key || !settings.database ||
        !settings.upstream_count)
        usage();
}
