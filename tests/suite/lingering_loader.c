// Stands in for the Vulkan loader at the path LOADER. It lingers in each call that creates or destroys an instance or
// a device, and counts the times that one of those began during another.

#include <dlfcn.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

typedef void *(*Lookup)(void *handle, const char *name);

static Lookup real_device_lookup;
static int (*real_create_instance)(const void *, const void *, void *);
static int (*real_create_device)(void *, const void *, const void *, void *);
static void (*real_destroy_device)(void *, const void *);
static atomic_int inside;

atomic_uint instances, devices, overlaps;

static void linger(void) {
    if (inside++ > 0) overlaps++;
    usleep(30000);
    inside--;
}

static int create_instance(const void *info, const void *allocator, void *instance) {
    linger();
    instances++;
    return real_create_instance(info, allocator, instance);
}

static int create_device(void *adapter, const void *info, const void *allocator, void *device) {
    linger();
    devices++;
    return real_create_device(adapter, info, allocator, device);
}

static void destroy_device(void *device, const void *allocator) {
    linger();
    devices--;
    real_destroy_device(device, allocator);
}

static void *device_lookup(void *device, const char *name) {
    void *real = real_device_lookup(device, name);
    if (strcmp(name, "vkDestroyDevice") == 0) return real_destroy_device = real, destroy_device;
    return real;
}

void *vkGetInstanceProcAddr(void *instance, const char *name) {
    void *real = ((Lookup)dlsym(dlopen(LOADER, RTLD_NOW), "vkGetInstanceProcAddr"))(instance, name);
    if (!real) return NULL;
    if (strcmp(name, "vkGetDeviceProcAddr") == 0) return real_device_lookup = real, device_lookup;
    if (strcmp(name, "vkCreateInstance") == 0) return real_create_instance = real, create_instance;
    if (strcmp(name, "vkCreateDevice") == 0) return real_create_device = real, create_device;
    return real;
}
