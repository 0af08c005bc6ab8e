// Stands in for the Vulkan loader at the path LOADER. It calls every adapter a discrete GPU, and counts what the
// driver is given. With SKIP_WORK set it drops all dispatches and copies that are larger than a receipt's, which
// leaves the host's time. With LARGEST_MIB set, it has no memory for a larger allocation.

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

typedef struct { uint32_t type; void *next; uint32_t flags; uint64_t size; uint32_t usage; } BufferInfo;

typedef struct { uint32_t type; void *next; uint64_t size; } Allocation;

enum { OUT_OF_DEVICE_MEMORY = -2, DISCRETE_GPU = 2, TRANSFER_DST = 2, MOST_DOWNLOADS = 256 };

static Lookup real_device_lookup;
static void (*real_properties)(void *, Properties *);
static void (*real_properties2)(void *, Properties2 *);
static int (*real_submit)(void *, uint32_t, const Batch *, uint64_t);
static void (*real_dispatch)(void *, uint32_t, uint32_t, uint32_t);
static void (*real_copy)(void *, uint64_t, uint64_t, uint32_t, const Region *);
static int (*real_create_buffer)(void *, const BufferInfo *, const void *, uint64_t *);
static int (*real_allocate)(void *, const Allocation *, const void *, uint64_t *);
static void (*real_destroy_buffer)(void *, uint64_t, const void *);
static void (*real_update_sets)(void *, uint32_t, const void *, uint32_t, const void *);

// The buffers that can only be copied to, which are those that the host reads. A readback is a submission that fills one.
static _Atomic uint64_t downloads[MOST_DOWNLOADS];
static atomic_uint reads_back;
static int skips_work;

atomic_uint submissions, readbacks, command_buffers, dispatches, buffers, bind_groups, copied_bytes;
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
    readbacks += atomic_exchange(&reads_back, 0);
    if (count) command_buffers += batches->count;
    if (count && batches->count > most_command_buffers) most_command_buffers = batches->count;
    return real_submit(queue, count, batches, fence);
}

static void dispatch(void *commands, uint32_t x, uint32_t y, uint32_t z) {
    dispatches++;
    if (!skips_work || (x <= 8 && y <= 15 && z <= 2)) real_dispatch(commands, x, y, z);
}

static void copy(void *commands, uint64_t from, uint64_t to, uint32_t count, const Region *regions) {
    for (uint32_t region = 0; region < count; region++) copied_bytes += regions[region].size;
    for (int place = 0; place < MOST_DOWNLOADS; place++) {
        if (downloads[place] == to) reads_back = 1;
    }
    if (!skips_work || regions->size <= 512) real_copy(commands, from, to, count, regions);
}

static void replace_download(uint64_t old, uint64_t new) {
    for (int place = 0; place < MOST_DOWNLOADS; place++) {
        uint64_t expected = old;
        if (atomic_compare_exchange_strong(&downloads[place], &expected, new)) return;
    }
}

static int create_buffer(void *device, const BufferInfo *info, const void *allocator, uint64_t *buffer) {
    int outcome = real_create_buffer(device, info, allocator, buffer);
    buffers++;
    if (outcome == 0 && info->usage == TRANSFER_DST) replace_download(0, *buffer);
    return outcome;
}

static void destroy_buffer(void *device, uint64_t buffer, const void *allocator) {
    replace_download(buffer, 0);
    real_destroy_buffer(device, buffer, allocator);
}

// wgpu writes each bind group with one call.
static void update_sets(void *device, uint32_t writes, const void *written, uint32_t copies, const void *copied) {
    bind_groups++;
    real_update_sets(device, writes, written, copies, copied);
}

static int allocate(void *device, const Allocation *info, const void *allocator, uint64_t *memory) {
    const char *largest = getenv("LARGEST_MIB");
    if (largest && info->size >> 20 > strtoull(largest, NULL, 10)) return OUT_OF_DEVICE_MEMORY;
    return real_allocate(device, info, allocator, memory);
}

static void *device_lookup(void *device, const char *name) {
    void *real = real_device_lookup(device, name);
    skips_work = getenv("SKIP_WORK") != NULL;
    if (strcmp(name, "vkQueueSubmit") == 0) return real_submit = real, submit;
    if (strcmp(name, "vkCmdDispatch") == 0) return real_dispatch = real, dispatch;
    if (strcmp(name, "vkCmdCopyBuffer") == 0) return real_copy = real, copy;
    if (strcmp(name, "vkCreateBuffer") == 0) return real_create_buffer = real, create_buffer;
    if (strcmp(name, "vkAllocateMemory") == 0) return real_allocate = real, allocate;
    if (strcmp(name, "vkDestroyBuffer") == 0) return real_destroy_buffer = real, destroy_buffer;
    if (strcmp(name, "vkUpdateDescriptorSets") == 0) return real_update_sets = real, update_sets;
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
