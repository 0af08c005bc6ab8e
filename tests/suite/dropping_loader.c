// Stands in for the Vulkan loader at the path LOADER, and loses work without saying so.
//
// It counts `submissions_left` and `command_buffers_left` down, and drops the one at which either reaches 0. Only those
// that dispatch or copy count. With DROP_DISPATCHES set, it drops every dispatch.

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef void *(*Lookup)(void *handle, const char *name);
typedef struct {
    uint32_t type;
    void *next;
    uint32_t waits;
    void *wait_semaphores, *stages;
    uint32_t count;
    void **commands;
    uint32_t signals;
    void *signal_semaphores;
} Batch;

enum { MOST_COMMAND_BUFFERS = 4096 };

static Lookup real_device_lookup;
static int (*real_submit)(void *, uint32_t, const Batch *, uint64_t);
static void (*real_dispatch)(void *, uint32_t, uint32_t, uint32_t);
static void (*real_copy)(void *, uint64_t, uint64_t, uint32_t, const void *);

atomic_uint submissions_left, command_buffers_left;

// The command buffers that have been given work, and have not been submitted.
static void *busy[MOST_COMMAND_BUFFERS];
static int busy_count;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

// Returns whether it was busy.
static int set_busy(void *commands, int is_busy) {
    pthread_mutex_lock(&lock);
    int place = 0;
    while (place < busy_count && busy[place] != commands) place++;
    int was_busy = place < busy_count;
    if (is_busy && !was_busy) busy[busy_count++] = commands;
    if (was_busy && !is_busy) busy[place] = busy[--busy_count];
    pthread_mutex_unlock(&lock);
    return was_busy;
}

static int runs_out(atomic_uint *left) {
    unsigned seen = *left;
    while (seen && !atomic_compare_exchange_weak(left, &seen, seen - 1)) {}
    return seen == 1;
}

// wgpu submits one batch at a time.
static int submit(void *queue, uint32_t count, const Batch *given, uint64_t fence) {
    void *kept[MOST_COMMAND_BUFFERS];
    Batch batch = *given;
    int has_work = 0;
    batch.commands = kept;
    batch.count = 0;
    for (uint32_t index = 0; index < given->count; index++) {
        int is_busy = set_busy(given->commands[index], 0);
        has_work |= is_busy;
        if (!is_busy || !runs_out(&command_buffers_left)) kept[batch.count++] = given->commands[index];
    }
    if (has_work && runs_out(&submissions_left)) batch.count = 0;
    return real_submit(queue, count, &batch, fence);
}

static void dispatch(void *commands, uint32_t x, uint32_t y, uint32_t z) {
    set_busy(commands, 1);
    if (!getenv("DROP_DISPATCHES")) real_dispatch(commands, x, y, z);
}

static void copy(void *commands, uint64_t from, uint64_t to, uint32_t count, const void *regions) {
    set_busy(commands, 1);
    real_copy(commands, from, to, count, regions);
}

static void *device_lookup(void *device, const char *name) {
    void *real = real_device_lookup(device, name);
    if (strcmp(name, "vkQueueSubmit") == 0) return real_submit = real, submit;
    if (strcmp(name, "vkCmdDispatch") == 0) return real_dispatch = real, dispatch;
    if (strcmp(name, "vkCmdCopyBuffer") == 0) return real_copy = real, copy;
    return real;
}

void *vkGetInstanceProcAddr(void *instance, const char *name) {
    Lookup lookup = dlsym(dlopen(LOADER, RTLD_NOW), "vkGetInstanceProcAddr");
    if (strcmp(name, "vkGetDeviceProcAddr") != 0) return lookup(instance, name);
    real_device_lookup = lookup(instance, name);
    return device_lookup;
}
