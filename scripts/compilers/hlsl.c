// Usage: hlsl fxc|dxc DLL FILE...
// Compiles HLSL with Microsoft's compilers and the flags of wgpu-hal 31. Fails if any file is rejected.

#define COBJMACROS
#include <d3dcompiler.h>
#include <stdio.h>
#include <string.h>
#include <wchar.h>
#include <windows.h>

#define SLOW_MS 5000

// MinGW has no dxcapi.h. These are the parts of it that one compilation needs.
typedef struct { const void *text; SIZE_T size; UINT encoding; } DxcBuffer;
typedef struct DxcResult {
    const struct {
        void *unknown[3];
        HRESULT (*GetStatus)(struct DxcResult *, HRESULT *);
        void *GetResult;
        HRESULT (*GetErrorBuffer)(struct DxcResult *, ID3DBlob **);
    } *methods;
} DxcResult;
typedef struct DxcCompiler3 {
    const struct {
        void *unknown[3];
        HRESULT (*Compile)(struct DxcCompiler3 *, const DxcBuffer *, const wchar_t **arguments, UINT32 count,
                           void *includes, REFIID, DxcResult **);
    } *methods;
} DxcCompiler3;
static const GUID DXC_COMPILER = {0x73e22d93, 0xe6ce, 0x47f3, {0xb5, 0xbf, 0xf0, 0x66, 0x4f, 0x39, 0xc1, 0xb0}};
static const GUID DXC_COMPILER_3 = {0x228b4687, 0x5a6a, 0x4730, {0x90, 0x0c, 0x97, 0x02, 0xb2, 0x20, 0x3f, 0x54}};
static const GUID DXC_RESULT = {0x58346cda, 0xdde7, 0x4497, {0x94, 0x61, 0x6f, 0x87, 0xaf, 0x5e, 0x06, 0x59}};

static HRESULT with_fxc(HMODULE dll, const char *source, const char *entry, ID3DBlob **errors) {
    pD3DCompile compile = (void *)GetProcAddress(dll, "D3DCompile");
    ID3DBlob *code;
    return compile(source, strlen(source), "hlsl", NULL, NULL, entry, "cs_5_1", D3DCOMPILE_ENABLE_STRICTNESS, 0,
                   &code, errors);
}

static HRESULT with_dxc(HMODULE dll, const char *source, const char *entry, ID3DBlob **errors) {
    HRESULT (*create)(REFCLSID, REFIID, DxcCompiler3 **) = (void *)GetProcAddress(dll, "DxcCreateInstance");
    wchar_t wide_entry[64];
    mbstowcs(wide_entry, entry, ARRAYSIZE(wide_entry));
    // 64-bit atomics came with shader model 6.6.
    const wchar_t *profile = strstr(source, "InterlockedAdd64") || strstr(source, "groupshared uint64_t") ? L"cs_6_6" : L"cs_6_0";
    const wchar_t *arguments[] = {L"-E", wide_entry, L"-T", profile, L"-HV", L"2018", L"-no-warnings", L"-Ges"};
    DxcBuffer buffer = {source, strlen(source), CP_UTF8};
    DxcCompiler3 *compiler;
    DxcResult *result;
    HRESULT status = create(&DXC_COMPILER, &DXC_COMPILER_3, &compiler);
    if (FAILED(status)) return status;
    status = compiler->methods->Compile(compiler, &buffer, arguments, ARRAYSIZE(arguments), NULL, &DXC_RESULT, &result);
    if (FAILED(status)) return status;
    result->methods->GetStatus(result, &status);
    result->methods->GetErrorBuffer(result, errors);
    return status;
}

int main(int count, char **arguments) {
    HMODULE dll = count > 3 ? LoadLibraryA(arguments[2]) : NULL;
    if (!dll) {
        puts("usage: hlsl fxc|dxc DLL FILE..., with a DLL that loads");
        return 2;
    }
    int rejected = 0;
    DWORD slowest = 0;
    for (int index = 3; index < count; index++) {
        static char source[1 << 22];
        FILE *file = fopen(arguments[index], "rb");
        if (!file) {
            perror(arguments[index]);
            return 2;
        }
        source[fread(source, 1, sizeof source - 1, file)] = 0;
        fclose(file);

        const char *entry = strstr(source, "void ringfold_main(") ? "ringfold_main" : "main";
        ID3DBlob *errors = NULL;
        DWORD started = GetTickCount();
        if (FAILED((strcmp(arguments[1], "fxc") == 0 ? with_fxc : with_dxc)(dll, source, entry, &errors))) {
            rejected++;
            printf("%s is rejected:\n%.*s\n", arguments[index], errors ? (int)ID3D10Blob_GetBufferSize(errors) : 0,
                   errors ? (char *)ID3D10Blob_GetBufferPointer(errors) : "");
        }
        DWORD took = GetTickCount() - started;
        if (took > SLOW_MS) printf("%s took %lu ms\n", arguments[index], took);
        slowest = max(slowest, took);
    }
    printf("%s compiled %d of %d variants; the slowest took %lu ms\n", arguments[1], count - 3 - rejected, count - 3, slowest);
    return rejected > 0;
}
