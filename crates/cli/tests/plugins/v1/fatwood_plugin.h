/* This copy is frozen: plugins that were built with it must load for ever. Never edit it. */

/* Version 1 of the interface between fatwood and a plugin. In Rust, export_plugin! writes all of this for you.
 *
 * Both sides offer counted objects with one method. A request and its answer are each a parcel, whose JSON says what it
 * means. `src/plugin/messages.rs` describes the messages, and `tests/plugin-v1.txt` shows each. A request is
 * {"NAME": {FIELDS}}, and its answer is one of
 *
 *     {"Ok": VALUE}
 *     {"Err": {"kind": "Transient" | "Malformed" | "SchemaConflict" | "Refused", "message": TEXT}}
 *     {"Unknown": {}}
 *
 * An error may add "place": {"path": TEXT, "line": NUMBER}. The last error of a stream that fails ends in such an error's
 * object. The names of formats, extensions, schemes and options are in lower case.
 *
 * The messages can grow within a version, if both sides keep these rules:
 *
 * - Answer "Unknown" to a request that you cannot read. The asker does without it if it can.
 * - Pass over a field that you do not know, and over a VALUE where you expect null.
 * - Take an error of a kind that you do not know for "Refused".
 * - Give a new sort of VALUE only to a request that says that it may.
 *
 * Any thread may call, retain or release an object, and several at once. Nothing may unwind across the boundary.
 */
#ifndef FATWOOD_PLUGIN_H
#define FATWOOD_PLUGIN_H

#include <stddef.h>
#include <stdint.h>

/* Declare Arrow's C data and C stream interfaces first: struct ArrowSchema and struct ArrowArrayStream. */

#define FATWOOD_PLUGIN_VERSION 1

struct FatwoodObject;

/* It is lent for one call. The receiver copies the bytes, retains objects, and may move the stream out. */
struct FatwoodParcel {
    const char *json;
    size_t json_length;
    const uint8_t *bytes;
    size_t bytes_length;
    const struct FatwoodObject *objects;
    size_t objects_length;
    /* Each is absent if its `release` is null. The sender releases what is still here afterwards. */
    struct ArrowSchema schema;
    struct ArrowArrayStream stream;
};

typedef void (*FatwoodAnswer)(void *to, struct FatwoodParcel *answer);

struct FatwoodObject {
    const void *state;
    /* It calls `answer` with `to`, once, before it returns. A reader also fills the caller's `buffer`. */
    void (*call)(const void *state, struct FatwoodParcel *request, uint8_t *buffer, size_t buffer_length,
                 FatwoodAnswer answer, void *to);
    void (*retain)(const void *state);
    void (*release)(const void *state);
};

/* A plugin exports these two. The host calls the second, once, unless the first gives a later version than its
 * own. It then holds one count of the object, and never unloads the library. */
uint32_t fatwood_plugin_version(void);
struct FatwoodObject fatwood_plugin(void);

#endif
