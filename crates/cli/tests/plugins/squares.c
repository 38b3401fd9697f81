/* A plugin that owes nothing to Rust. `squares://` has the rows 1, 4 and 9.
 *
 * With `v1/fatwood_plugin.h`, it stands for every plugin of version 1. If it stops working, mend the host and not this.
 *
 * -DVERSION, -DNAME and -DSTREAMED (the Arrow type of its stream) make it misbehave.
 */
#define _GNU_SOURCE
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* These three are as Arrow's specification lays them out. */
struct ArrowSchema {
    const char *format, *name, *metadata;
    int64_t flags, n_children;
    struct ArrowSchema **children, *dictionary;
    void (*release)(struct ArrowSchema *);
    void *private_data;
};

struct ArrowArray {
    int64_t length, null_count, offset, n_buffers, n_children;
    const void **buffers;
    struct ArrowArray **children, *dictionary;
    void (*release)(struct ArrowArray *);
    void *private_data;
};

struct ArrowArrayStream {
    int (*get_schema)(struct ArrowArrayStream *, struct ArrowSchema *);
    int (*get_next)(struct ArrowArrayStream *, struct ArrowArray *);
    const char *(*get_last_error)(struct ArrowArrayStream *);
    void (*release)(struct ArrowArrayStream *);
    void *private_data;
};

#include "fatwood_plugin.h"

#ifndef VERSION
#define VERSION FATWOOD_PLUGIN_VERSION
#endif
#ifndef NAME
#define NAME "squares"
#endif
#ifndef STREAMED
#define STREAMED "l"
#endif

static void release_schema(struct ArrowSchema *schema) { schema->release = NULL; }
static void release_array(struct ArrowArray *array) { array->release = NULL; }
static void release_stream(struct ArrowArrayStream *stream) { stream->release = NULL; }

static struct ArrowSchema described = {.format = "l", .name = "n", .release = release_schema};
static struct ArrowSchema streamed = {.format = STREAMED, .name = "n", .release = release_schema};
static struct ArrowSchema *described_columns[] = {&described}, *streamed_columns[] = {&streamed};

static const int64_t values[] = {1, 4, 9};
static const void *buffers[] = {NULL, values};
static struct ArrowArray column = {.length = 3, .n_buffers = 2, .buffers = buffers, .release = release_array};
static struct ArrowArray *columns[] = {&column};

static struct ArrowSchema table(struct ArrowSchema **children) {
    return (struct ArrowSchema){.format = "+s", .name = "", .n_children = 1, .children = children, .release = release_schema};
}

static int get_schema(struct ArrowArrayStream *stream, struct ArrowSchema *out) {
    (void)stream;
    *out = table(streamed_columns);
    return 0;
}

static int get_next(struct ArrowArrayStream *stream, struct ArrowArray *out) {
    *out = (struct ArrowArray){.length = 3, .n_buffers = 1, .n_children = 1, .buffers = buffers, .children = columns};
    out->release = stream->private_data ? NULL : release_array;
    stream->private_data = columns;
    return 0;
}

static const char *get_last_error(struct ArrowArrayStream *stream) {
    (void)stream;
    return NULL;
}

static int says(const struct FatwoodParcel *request, const char *word) {
    return memmem(request->json, request->json_length, word, strlen(word)) != NULL;
}

static void call(const void *state, struct FatwoodParcel *request, uint8_t *buffer, size_t buffer_length,
                 FatwoodAnswer answer, void *to) {
    (void)state, (void)buffer, (void)buffer_length;
    struct FatwoodParcel reply = {.json = "{\"Unknown\":{}}"};
    if (says(request, "{\"Formats\":{")) {
        reply.json = "{\"Ok\":{\"inputs\":[{\"name\":\"" NAME "\",\"schemes\":[\"squares\"]}]}}";
    } else if (says(request, "\"call\":{\"Measure\":{\"url\":")) {
        reply.json = "{\"Ok\":24}";
    } else if (says(request, "\"call\":{\"Cuts\":{")) {
        reply.json = "{\"Ok\":\"Nowhere\"}";
    } else if (says(request, "\"call\":{\"Describe\":{\"depth\":")) {
        reply.json = "{\"Ok\":{\"rows\":3}}";
        reply.schema = table(described_columns);
    } else if (says(request, "\"call\":{\"Read\":{\"range\":{\"start\":0,")) {
        reply.json = "{\"Ok\":null}";
        reply.stream = (struct ArrowArrayStream){get_schema, get_next, get_last_error, release_stream, NULL};
    }
    reply.json_length = strlen(reply.json);
    answer(to, &reply);
}

static void count(const void *state) { (void)state; }

uint32_t fatwood_plugin_version(void) { return VERSION; }

struct FatwoodObject fatwood_plugin(void) { return (struct FatwoodObject){NULL, call, count, count}; }
