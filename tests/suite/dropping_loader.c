// Stands in for the Vulkan loader at the path LOADER, and loses work without saying so. It drops every
// dispatch once DROP_DISPATCHES_AFTER submissions have been made, and every copy after DROP_COPIES_AFTER.

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef void *(*Lookup)(void *handle, const char *name);

static Lookup real_device_lookup;
static int (*real_submit)(void *, uint32_t, const void *, uint64_t);
static void (*real_dispatch)(void *, uint32_t, uint32_t, uint32_t);
static void (*real_copy)(void *, uint64_t, uint64_t, uint32_t, const void *);
static atomic_int submissions;

static int drops(const char *variable) {
    const char *after = getenv(variable);
    return after && submissions >= atoi(after);
}

static int submit(void *queue, uint32_t count, const void *batches, uint64_t fence) {
    submissions++;
    return real_submit(queue, count, batches, fence);
}

static void dispatch(void *commands, uint32_t x, uint32_t y, uint32_t z) {
    if (!drops("DROP_DISPATCHES_AFTER")) real_dispatch(commands, x, y, z);
}

static void copy(void *commands, uint64_t from, uint64_t to, uint32_t count, const void *regions) {
    if (!drops("DROP_COPIES_AFTER")) real_copy(commands, from, to, count, regions);
}

static void *device_lookup(void *device, const char *name) {
    void *real = real_device_lookup(device, name);
    if (strcmp(name, "vkQueueSubmit") == 0) {
        real_submit = real;
        return submit;
    }
    if (strcmp(name, "vkCmdDispatch") == 0) {
        real_dispatch = real;
        return dispatch;
    }
    if (strcmp(name, "vkCmdCopyBuffer") == 0) {
        real_copy = real;
        return copy;
    }
    return real;
}

void *vkGetInstanceProcAddr(void *instance, const char *name) {
    Lookup lookup = dlsym(dlopen(LOADER, RTLD_NOW), "vkGetInstanceProcAddr");
    if (strcmp(name, "vkGetDeviceProcAddr") != 0) return lookup(instance, name);
    real_device_lookup = lookup(instance, name);
    return device_lookup;
}
