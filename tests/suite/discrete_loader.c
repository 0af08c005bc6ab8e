// Stands in for the Vulkan loader at the path LOADER. It calls every adapter a discrete GPU, and counts what the
// driver is given. With SKIP_WORK set it drops all dispatches and copies that are larger than a receipt's, which
// leaves the host's time.

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef void *(*Lookup)(void *handle, const char *name);
typedef struct { uint32_t api, driver, vendor, device, type; } Properties;
typedef struct { uint32_t type; void *next; Properties properties; } Properties2;
typedef struct { uint64_t from, to, size; } Region;
typedef struct { uint32_t type; void *next; uint32_t waits; void *semaphores, *stages; uint32_t count; } Batch;

enum { DISCRETE_GPU = 2 };

static Lookup real_device_lookup;
static void (*real_properties)(void *, Properties *);
static void (*real_properties2)(void *, Properties2 *);
static int (*real_submit)(void *, uint32_t, const Batch *, uint64_t);
static void (*real_dispatch)(void *, uint32_t, uint32_t, uint32_t);
static void (*real_copy)(void *, uint64_t, uint64_t, uint32_t, const Region *);

atomic_uint submissions;
// The most in one submission.
atomic_uint most_command_buffers;

static void properties(void *adapter, Properties *found) {
    real_properties(adapter, found);
    found->type = DISCRETE_GPU;
}

static void properties2(void *adapter, Properties2 *found) {
    real_properties2(adapter, found);
    found->properties.type = DISCRETE_GPU;
}

static int submit(void *queue, uint32_t count, const Batch *batches, uint64_t fence) {
    submissions++;
    if (count && batches->count > most_command_buffers) most_command_buffers = batches->count;
    return real_submit(queue, count, batches, fence);
}

static void smallest_dispatch(void *commands, uint32_t x, uint32_t y, uint32_t z) {
    if (x <= 8 && y <= 15 && z <= 2) real_dispatch(commands, x, y, z);
}

static void smallest_copy(void *commands, uint64_t from, uint64_t to, uint32_t count, const Region *regions) {
    if (regions->size <= 512) real_copy(commands, from, to, count, regions);
}

static void *device_lookup(void *device, const char *name) {
    void *real = real_device_lookup(device, name);
    if (strcmp(name, "vkQueueSubmit") == 0) return real_submit = real, submit;
    if (!getenv("SKIP_WORK")) return real;
    if (strcmp(name, "vkCmdDispatch") == 0) return real_dispatch = real, smallest_dispatch;
    if (strcmp(name, "vkCmdCopyBuffer") == 0) return real_copy = real, smallest_copy;
    return real;
}

void *vkGetInstanceProcAddr(void *instance, const char *name) {
    void *real = ((Lookup)dlsym(dlopen(LOADER, RTLD_NOW), "vkGetInstanceProcAddr"))(instance, name);
    if (!real) return NULL;
    if (strcmp(name, "vkGetDeviceProcAddr") == 0) return real_device_lookup = real, device_lookup;
    if (strcmp(name, "vkGetPhysicalDeviceProperties") == 0) return real_properties = real, properties;
    if (strncmp(name, "vkGetPhysicalDeviceProperties2", 30) == 0) return real_properties2 = real, properties2;
    return real;
}
