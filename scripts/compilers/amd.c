// Usage: amd FILE.spv...
// Compiles SPIR-V with Mesa's compiler for AMD GPUs, which needs no GPU when RADV_FORCE_FAMILY names one.
// Prints a line for each file: its name, and then STATISTICS. With a folder in AMD_ASSEMBLY, also writes
// each file's assembly there.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vulkan/vulkan.h>

#define LENGTH(array) (sizeof(array) / sizeof *(array))
#define REQUIRE(condition) ((condition) ? (void)0 : (fprintf(stderr, "failed: %s\n", #condition), exit(2)))

static const char *STATISTICS[] = {
    "VGPRs", "SGPRs", "Spilled VGPRs", "Spilled SGPRs", "Scratch size", "LDS size", "Subgroups per SIMD", "Instructions",
};

static VkDevice open_device(void) {
    VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .apiVersion = VK_API_VERSION_1_3};
    VkInstanceCreateInfo instance_info = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, .pApplicationInfo = &application};
    VkInstance instance;
    REQUIRE(vkCreateInstance(&instance_info, NULL, &instance) == VK_SUCCESS);
    VkPhysicalDevice adapter;
    uint32_t adapters = 1;
    REQUIRE(vkEnumeratePhysicalDevices(instance, &adapters, &adapter) >= VK_SUCCESS && adapters == 1);

    VkPhysicalDeviceShaderAtomicInt64Features atomics = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_ATOMIC_INT64_FEATURES,
        .shaderBufferInt64Atomics = VK_TRUE, .shaderSharedInt64Atomics = VK_TRUE};
    // wgpu turns on the same bounds checks.
    VkPhysicalDeviceRobustness2FeaturesEXT robustness = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_ROBUSTNESS_2_FEATURES_EXT, .pNext = &atomics, .robustBufferAccess2 = VK_TRUE};
    VkPhysicalDevicePipelineExecutablePropertiesFeaturesKHR statistics = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PIPELINE_EXECUTABLE_PROPERTIES_FEATURES_KHR,
        .pNext = &robustness, .pipelineExecutableInfo = VK_TRUE};
    VkPhysicalDeviceFeatures features = {.robustBufferAccess = VK_TRUE, .shaderInt64 = VK_TRUE, .shaderFloat64 = VK_TRUE};
    const char *extensions[] = {"VK_KHR_pipeline_executable_properties", "VK_EXT_robustness2"};
    VkDeviceQueueCreateInfo queue = {
        .sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, .queueCount = 1, .pQueuePriorities = &(float){1}};
    VkDeviceCreateInfo device_info = {
        .sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, .pNext = &statistics, .pEnabledFeatures = &features,
        .queueCreateInfoCount = 1, .pQueueCreateInfos = &queue,
        .enabledExtensionCount = LENGTH(extensions), .ppEnabledExtensionNames = extensions};
    VkDevice device;
    REQUIRE(vkCreateDevice(adapter, &device_info, NULL, &device) == VK_SUCCESS);
    return device;
}

// In every kernel, bindings 0 and 15 are uniforms and the rest are storage.
static VkPipelineLayout create_layout(VkDevice device) {
    VkDescriptorSetLayoutBinding bindings[16];
    for (uint32_t index = 0; index < LENGTH(bindings); index++) {
        bindings[index] = (VkDescriptorSetLayoutBinding){
            .binding = index, .descriptorCount = 1, .stageFlags = VK_SHADER_STAGE_COMPUTE_BIT,
            .descriptorType = index % 15 == 0 ? VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER : VK_DESCRIPTOR_TYPE_STORAGE_BUFFER};
    }
    VkDescriptorSetLayoutCreateInfo set_info = {
        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO, .bindingCount = LENGTH(bindings), .pBindings = bindings};
    VkDescriptorSetLayout set;
    REQUIRE(vkCreateDescriptorSetLayout(device, &set_info, NULL, &set) == VK_SUCCESS);
    VkPipelineLayoutCreateInfo info = {.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO, .setLayoutCount = 1, .pSetLayouts = &set};
    VkPipelineLayout layout;
    REQUIRE(vkCreatePipelineLayout(device, &info, NULL, &layout) == VK_SUCCESS);
    return layout;
}

static VkPipeline compile(VkDevice device, VkPipelineLayout layout, const char *path) {
    static uint32_t code[1 << 20];
    FILE *file = fopen(path, "rb");
    REQUIRE(file);
    size_t size = fread(code, 1, sizeof code, file);
    fclose(file);
    VkShaderModuleCreateInfo module_info = {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, .codeSize = size, .pCode = code};
    VkShaderModule module;
    REQUIRE(vkCreateShaderModule(device, &module_info, NULL, &module) == VK_SUCCESS);
    VkComputePipelineCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO, .layout = layout,
        .flags = VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR | VK_PIPELINE_CREATE_CAPTURE_INTERNAL_REPRESENTATIONS_BIT_KHR,
        .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO, .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                  .module = module, .pName = memmem(code, size, "ringfold_main", 13) ? "ringfold_main" : "main"}};
    VkPipeline pipeline;
    REQUIRE(vkCreateComputePipelines(device, VK_NULL_HANDLE, 1, &info, NULL, &pipeline) == VK_SUCCESS);
    vkDestroyShaderModule(device, module, NULL);
    return pipeline;
}

static void print_statistics(VkDevice device, const VkPipelineExecutableInfoKHR *executable) {
    PFN_vkGetPipelineExecutableStatisticsKHR get = (void *)vkGetDeviceProcAddr(device, "vkGetPipelineExecutableStatisticsKHR");
    VkPipelineExecutableStatisticKHR found[64] = {0};
    uint32_t count = LENGTH(found);
    REQUIRE(get(device, executable, &count, found) == VK_SUCCESS);
    for (size_t wanted = 0; wanted < LENGTH(STATISTICS); wanted++) {
        uint32_t index = 0;
        while (index < count && strcmp(found[index].name, STATISTICS[wanted]) != 0) index++;
        REQUIRE(index < count);
        printf("\t%lu", found[index].value.u64);
    }
    puts("");
}

static void write_assembly(VkDevice device, const VkPipelineExecutableInfoKHR *executable, const char *folder, const char *name) {
    PFN_vkGetPipelineExecutableInternalRepresentationsKHR get =
        (void *)vkGetDeviceProcAddr(device, "vkGetPipelineExecutableInternalRepresentationsKHR");
    static char texts[3][1 << 23];
    VkPipelineExecutableInternalRepresentationKHR stages[LENGTH(texts)];
    uint32_t count = LENGTH(stages);
    for (uint32_t index = 0; index < count; index++) {
        stages[index] = (VkPipelineExecutableInternalRepresentationKHR){.pData = texts[index], .dataSize = sizeof texts[index]};
    }
    REQUIRE(get(device, executable, &count, stages) == VK_SUCCESS);
    char path[4096];
    snprintf(path, sizeof path, "%s/%s.s", folder, name);
    FILE *file = fopen(path, "w");
    REQUIRE(file && fputs(texts[count - 1], file) >= 0 && fclose(file) == 0);
}

int main(int count, char **paths) {
    VkDevice device = open_device();
    VkPipelineLayout layout = create_layout(device);
    for (int index = 1; index < count; index++) {
        VkPipelineExecutableInfoKHR executable = {
            .sType = VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_INFO_KHR, .pipeline = compile(device, layout, paths[index])};
        printf("%s", basename(paths[index]));
        print_statistics(device, &executable);
        if (getenv("AMD_ASSEMBLY")) write_assembly(device, &executable, getenv("AMD_ASSEMBLY"), basename(paths[index]));
        vkDestroyPipeline(device, executable.pipeline, NULL);
    }
}
