// Stands in for the Vulkan loader at the path LOADER, and shows its adapters as NVIDIA's discrete cards. BUSES has
// a digit for each: its PCI bus, which is in its name too, and is the first byte of its UUID. With IN_DOMAINS set, the
// digit is its PCI domain, and its bus is 0.

#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef void *(*Lookup)(void *handle, const char *name);
typedef struct Link { uint32_t type; struct Link *next; } Link;
typedef struct { uint32_t api, driver, vendor, device, type; char name[256]; } Properties;
typedef struct { char name[256]; uint32_t version; } Extension;

enum { PCI_BUS_INFO = 1000212000, ID_PROPERTIES = 1000071004, DISCRETE_GPU = 2 };

static int (*real_enumerate)(void *, uint32_t *, void **);
static int (*real_extensions)(void *, const char *, uint32_t *, Extension *);
static void (*real_properties)(void *, Properties *);
static void (*real_properties2)(void *, Link *);
static void *adapters[16];

static int bus(void *adapter) {
    int index = 0;
    while (adapters[index] != adapter) index++;
    return getenv("BUSES")[index] - '0';
}

static int enumerate(void *instance, uint32_t *count, void **found) {
    int result = real_enumerate(instance, count, found);
    if (found) memcpy(adapters, found, *count * sizeof *found);
    return result;
}

static int extensions(void *adapter, const char *layer, uint32_t *count, Extension *found) {
    int result = real_extensions(adapter, layer, count, found);
    if (found) found[*count] = (Extension){"VK_EXT_pci_bus_info", 2};
    ++*count;
    return result;
}

static void disguise(void *adapter, Properties *properties) {
    properties->vendor = 0x10de;
    properties->type = DISCRETE_GPU;
    sprintf(properties->name, "Card on bus %d", bus(adapter));
}

static void properties(void *adapter, Properties *properties) {
    real_properties(adapter, properties);
    disguise(adapter, properties);
}

static void properties2(void *adapter, Link *first) {
    real_properties2(adapter, first);
    disguise(adapter, (Properties *)(first + 1));
    for (Link *link = first; link; link = link->next) {
        uint32_t address[4] = {0};
        address[getenv("IN_DOMAINS") ? 0 : 1] = bus(adapter);
        if (link->type == PCI_BUS_INFO) memcpy(link + 1, address, 16);
        if (link->type == ID_PROPERTIES) memcpy(link + 1, (uint8_t[16]){bus(adapter), 0xab, [15] = 0xcd}, 16);
    }
}

void *vkGetInstanceProcAddr(void *instance, const char *name) {
    void *real = ((Lookup)dlsym(dlopen(LOADER, RTLD_NOW), "vkGetInstanceProcAddr"))(instance, name);
    if (!real) return NULL;
    if (strcmp(name, "vkEnumeratePhysicalDevices") == 0) return real_enumerate = real, enumerate;
    if (strcmp(name, "vkEnumerateDeviceExtensionProperties") == 0) return real_extensions = real, extensions;
    if (strcmp(name, "vkGetPhysicalDeviceProperties") == 0) return real_properties = real, properties;
    if (strncmp(name, "vkGetPhysicalDeviceProperties2", 30) == 0) return real_properties2 = real, properties2;
    return real;
}
