/* A plugin for a made-up accelerator, which runs float32 Add and Neg.
 *
 * It is built to expose a careless host. Its memory holds every byte inverted, and work on a stream
 * waits until somebody asks for its end. TOY_PLUGIN_FAULT in the environment, and the option
 * `fault`, make it misbehave. Only one thread may use it at a time.
 */
#ifdef __linux__
#include <dlfcn.h>
#endif
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "declarations.h"

enum { VERSION = 24, VENDOR = 0x70F, GPU = 1, WARNING = 2, EP_FAIL = 11, MAX_QUEUED = 256 };

#define TRY(call)                                                                                  \
    do {                                                                                           \
        OrtStatus *failure = (call);                                                               \
        if (failure) return failure;                                                               \
    } while (0)

static OrtApi *api;
static OrtEpApi *ep_api;
static OrtMemoryInfo *memory;
static char fault[32];
static volatile int *volatile nowhere;

/* The tests read these. */
int living_providers, living_blocks, open_runs, queued_total;
int providers_streams, providers_allocators, providers_blocks;
char seen_metadata[64], seen_hardware[8], seen_telemetry[8];
uint32_t seen_vendor;

static bool has_fault(const char *name) {
    const char *everywhere = getenv("TOY_PLUGIN_FAULT");
    return !strcmp(everywhere ? everywhere : fault, name);
}

/* Work, and the one queue that all streams share. */

typedef struct {
    enum { COPY, NEG, ADD } kind;
    uint32_t *first, *second, *result;
    size_t count;
} Work;

static Work queue[MAX_QUEUED];
static int queued;

static float loaded(uint32_t stored) {
    union {
        uint32_t bits;
        float number;
    } cell = {.bits = ~stored};
    return cell.number;
}

static uint32_t stored(float number) {
    union {
        float number;
        uint32_t bits;
    } cell = {.number = number};
    return ~cell.bits;
}

static void perform(Work work) {
    for (size_t i = 0; i < work.count; i++) {
        if (work.kind == COPY) work.result[i] = ~work.first[i];
        else if (work.kind == NEG) work.result[i] = stored(-loaded(work.first[i]));
        else work.result[i] = stored(loaded(work.first[i]) + loaded(work.second[i]));
    }
}

static OrtStatus *drain(void) {
    for (int i = 0; i < queued; i++) perform(queue[i]);
    queued = 0;
    return NULL;
}

static void submit(Work work, bool on_stream) {
    if (!on_stream) {
        perform(work);
        return;
    }
    if (queued == MAX_QUEUED) drain();
    queue[queued++] = work;
    queued_total++;
}

/* Streams. */

static OrtStatus *activate(OrtSyncNotificationImpl *self) { return NULL; }
static OrtStatus *wait_on_device(OrtSyncNotificationImpl *self, OrtSyncStream *by) { return NULL; }
static OrtStatus *wait_on_host(OrtSyncNotificationImpl *self) { return drain(); }
static void release_notification(OrtSyncNotificationImpl *self) {}
static OrtSyncNotificationImpl notification = {VERSION, release_notification, activate,
                                               wait_on_device, wait_on_host};

static void release_stream(OrtSyncStreamImpl *self) {}
static void *stream_handle(OrtSyncStreamImpl *self) { return queue; }
static OrtStatus *notify(OrtSyncStreamImpl *self, OrtSyncNotificationImpl **out) {
    *out = &notification;
    return NULL;
}
static OrtStatus *flush(OrtSyncStreamImpl *self) { return drain(); }
static OrtStatus *end_stream_run(OrtSyncStreamImpl *self) { return NULL; }
static OrtSyncStreamImpl stream = {VERSION, release_stream, stream_handle,
                                   notify,  flush,          end_stream_run};

static void release_providers_stream(OrtSyncStreamImpl *self) {
    if (!living_providers) abort(); /* it would point to the one that made it */
    providers_streams--;
}
static OrtSyncStreamImpl providers_stream = {
    VERSION, release_providers_stream, stream_handle, notify, flush, end_stream_run};

/* Memory. */

static void *allocate(OrtAllocator *self, size_t bytes) {
    living_blocks++;
    return malloc(bytes);
}
static void deallocate(OrtAllocator *self, void *block) {
    living_blocks--;
    free(block);
}
static OrtMemoryInfo *allocator_memory(OrtAllocator *self) { return memory; }
static OrtAllocator allocator = {VERSION, allocate, deallocate, allocator_memory};

static void *allocate_for_provider(OrtAllocator *self, size_t bytes) {
    providers_blocks++;
    return malloc(bytes);
}
static void deallocate_for_provider(OrtAllocator *self, void *block) {
    if (!providers_allocators) abort();
    providers_blocks--;
    free(block);
}
static OrtAllocator providers_allocator = {VERSION, allocate_for_provider, deallocate_for_provider,
                                           allocator_memory};

static bool is_ours(OrtMemoryDevice *device) {
    return ep_api->MemoryDevice_AreEqual(device, ep_api->MemoryInfo_GetMemoryDevice(memory));
}
static void release_transfer(OrtDataTransferImpl *self) {}
static bool can_copy(OrtDataTransferImpl *self, OrtMemoryDevice *from, OrtMemoryDevice *to) {
    return is_ours(from) != is_ours(to);
}
static OrtStatus *copy(OrtDataTransferImpl *self, OrtValue **from, OrtValue **to,
                       OrtSyncStream **streams, size_t count) {
    for (size_t i = 0; i < count; i++) {
        Work work = {COPY};
        TRY(api->GetTensorData(from[i], (void **)&work.first));
        TRY(api->GetTensorMutableData(to[i], (void **)&work.result));
        TRY(api->GetTensorSizeInBytes(from[i], &work.count));
        work.count /= sizeof(float);
        submit(work, streams && ep_api->SyncStream_GetImpl(streams[i])->Flush == flush);
    }
    return NULL;
}
static OrtDataTransferImpl transfer = {VERSION, release_transfer, can_copy, copy};

/* Compiled nodes. Each is a group by itself, and takes its weights at every run. */

static OrtStatus *input_data(OrtKernelContext *context, size_t index, uint32_t **data) {
    OrtValue *value;
    TRY(api->KernelContext_GetInput(context, index, &value));
    if (!is_ours(ep_api->Value_GetMemoryDevice(value)))
        return api->CreateStatus(EP_FAIL, "an input is not on the device");
    return api->GetTensorData(value, (void **)data);
}

static OrtStatus *compute(OrtNodeComputeInfo *self, void *state, OrtKernelContext *context) {
    if (has_fault("run")) return api->CreateStatus(EP_FAIL, "the toy overheated");
    if (has_fault("segfault")) *nowhere = 0;
    if (has_fault("interrupt") && !raise(SIGINT) &&
        api->KernelContext_GetInputCount(context, &(size_t){0}))
        abort(); /* as C++ does when an exception meets noexcept */
    if (has_fault("no output")) return NULL;
    if (open_runs != 1) return api->CreateStatus(EP_FAIL, "no run was started, or two were");
    size_t inputs, rank;
    OrtValue *first, *output;
    int64_t *shape;
    int element;
    void *on_stream;
    TRY(api->KernelContext_GetInputCount(context, &inputs));
    TRY(api->KernelContext_GetInput(context, 0, &first));
    TRY(api->GetTensorElementTypeAndShapeDataReference(first, &element, &shape, &rank));
    TRY(api->KernelContext_GetOutput(context, 0, shape, rank, &output));
    TRY(api->KernelContext_GetGPUComputeStream(context, &on_stream));
    Work work = {inputs == 1 ? NEG : ADD};
    TRY(input_data(context, 0, &work.first));
    TRY(input_data(context, inputs - 1, &work.second));
    TRY(api->GetTensorMutableData(output, (void **)&work.result));
    TRY(api->GetTensorSizeInBytes(output, &work.count));
    work.count /= sizeof(float);
    submit(work, on_stream == queue);
    return NULL;
}
static OrtStatus *create_state(OrtNodeComputeInfo *self, OrtNodeComputeContext *context,
                               void **state) {
    return NULL;
}
static OrtNodeComputeInfo compute_info = {VERSION, create_state, compute};

/* The provider. */

static OrtStatus *note_metadata(OrtGraph *graph) {
    OrtModelMetadata *metadata;
    OrtAllocator *host;
    char *value;
    TRY(api->GetAllocatorWithDefaultOptions(&host));
    TRY(api->Graph_GetModelMetadata(graph, &metadata));
    TRY(api->ModelMetadataLookupCustomMetadataMap(metadata, host, "toy", &value));
    snprintf(seen_metadata, sizeof seen_metadata, "%s", value ? value : "");
    api->ReleaseModelMetadata(metadata);
    return api->AllocatorFree(host, value);
}

static OrtStatus *get_capability(OrtEp *self, OrtGraph *graph, OrtEpGraphSupportInfo *claims) {
    if (has_fault("missing entry")) return api->CreateEnv();
    size_t count;
    if (has_fault("ignored error")) api->ReleaseStatus(api->Graph_GetNumNodes(NULL, &count));
    TRY(note_metadata(graph));
    TRY(api->Graph_GetNumNodes(graph, &count));
    OrtNode *nodes[count];
    TRY(api->Graph_GetNodes(graph, nodes, count));
    if (has_fault("tiny models only"))
        return count > 1 ? NULL : ep_api->EpGraphSupportInfo_AddNodesToFuse(claims, nodes, 1, NULL);
    for (size_t i = 0; i < count; i++) {
        char *op_type;
        TRY(api->Node_GetOperatorType(nodes[i], &op_type));
        if (!strcmp(op_type, "Add") || !strcmp(op_type, "Neg"))
            TRY(ep_api->EpGraphSupportInfo_AddNodesToFuse(claims, &nodes[i], 1, NULL));
        else if (!strcmp(op_type, "Sin"))
            TRY(ep_api->EpGraphSupportInfo_AddSingleNode(claims, nodes[i]));
    }
    return NULL;
}

static OrtStatus *compile(OrtEp *self, OrtGraph **graphs, OrtNode **fused, size_t count,
                          OrtNodeComputeInfo **infos, OrtNode **contexts) {
    if (has_fault("compile")) return api->CreateStatus(EP_FAIL, "the toy's compiler gave up");
    for (size_t i = 0; i < count; i++) infos[i] = &compute_info;
    return NULL;
}
static void release_infos(OrtEp *self, OrtNodeComputeInfo **infos, size_t count) {}
static OrtStatus *start_run(OrtEp *self, OrtRunOptions *options) {
    open_runs++;
    return NULL;
}
static OrtStatus *end_run(OrtEp *self, OrtRunOptions *options, bool synchronize) {
    open_runs--;
    return NULL;
}
static OrtStatus *create_providers_stream(OrtEp *self, OrtMemoryDevice *device,
                                          OrtSyncStreamImpl **out) {
    providers_streams++;
    *out = &providers_stream;
    return NULL;
}
static OrtStatus *create_providers_allocator(OrtEp *self, OrtMemoryInfo *info, OrtAllocator **out) {
    providers_allocators++;
    *out = &providers_allocator;
    return NULL;
}
static OrtEp provider = {.ort_version_supported = VERSION,
                         .GetCapability = get_capability,
                         .ReleaseNodeComputeInfos = release_infos,
                         .OnRunStart = start_run,
                         .OnRunEnd = end_run};

/* The factory. */

static char *name(OrtEpFactory *self) { return "ToyPluginExecutionProvider"; }
static char *vendor(OrtEpFactory *self) { return "tests"; }
static char *version(OrtEpFactory *self) { return "1.2.3"; }

static OrtStatus *supported_devices(OrtEpFactory *self, OrtHardwareDevice **known, size_t count,
                                    OrtEpDevice **out, size_t room, size_t *made) {
    OrtHardwareDevice *hardware;
    if (has_fault("crash")) abort();
    memset(seen_hardware, 0, sizeof seen_hardware);
    for (size_t i = 0; i < count && i + 1 < sizeof seen_hardware; i++)
        seen_hardware[i] = '0' + api->HardwareDevice_DeviceId(known[i]);
    if (count) seen_vendor = api->HardwareDevice_VendorId(known[0]);
    TRY(ep_api->CreateHardwareDevice(GPU, VENDOR, 1, "tests", NULL, &hardware));
    TRY(ep_api->CreateEpDevice(self, hardware, NULL, NULL, out));
    *made = 1;
    return ep_api->EpDevice_AddAllocatorInfo(*out, memory);
}

static OrtStatus *create_provider(OrtEpFactory *self, OrtHardwareDevice **devices,
                                  OrtKeyValuePairs **metadata, size_t count,
                                  OrtSessionOptions *options, OrtLogger *logger, OrtEp **out) {
    size_t room = sizeof fault;
    ORTCHAR_T file[] = {'c', 0};
    fault[0] = '\0';
    api->ReleaseStatus(
        api->GetSessionConfigEntry(options, "ep.toypluginexecutionprovider.fault", fault, &room));
    if (has_fault("start")) return api->CreateStatus(EP_FAIL, "the toy has no driver");
    if (has_fault("complaint"))
        TRY(api->Logger_LogMessage(logger, WARNING, "the toy is 100% old", file, __LINE__, ""));
    provider.Compile = has_fault("kernels") ? NULL : compile;
    bool has_own = has_fault("own streams and memory");
    provider.CreateSyncStreamForDevice = has_own ? create_providers_stream : NULL;
    provider.CreateAllocator = has_own ? create_providers_allocator : NULL;
#ifdef __linux__
    if (has_fault("global backend") && !dlopen("libtoy_backend.so", RTLD_NOW | RTLD_GLOBAL))
        return api->CreateStatus(EP_FAIL, dlerror());
#endif
    living_providers++;
    *out = &provider;
    return NULL;
}
static void release_provider(OrtEpFactory *self, OrtEp *released) { living_providers--; }

static OrtStatus *grade(OrtEpFactory *self, OrtHardwareDevice **devices, size_t count, char *info,
                        int *out) {
    *out = atoi(info);
    return NULL;
}
static OrtStatus *create_allocator(OrtEpFactory *self, OrtMemoryInfo *info,
                                   OrtKeyValuePairs *options, OrtAllocator **out) {
    *out = &allocator;
    return NULL;
}
static void release_allocator(OrtEpFactory *self, OrtAllocator *released) {
    providers_allocators -= released == &providers_allocator;
}
static OrtStatus *create_transfer(OrtEpFactory *self, OrtDataTransferImpl **out) {
    *out = &transfer;
    return NULL;
}
static bool is_stream_aware(OrtEpFactory *self) { return true; }
static OrtStatus *create_stream(OrtEpFactory *self, OrtMemoryDevice *device,
                                OrtKeyValuePairs *options, OrtSyncStreamImpl **out) {
    *out = &stream;
    return NULL;
}

static OrtEpFactory factory = {.ort_version_supported = VERSION,
                               .GetName = name,
                               .GetVendor = vendor,
                               .GetVersion = version,
                               .GetSupportedDevices = supported_devices,
                               .CreateEp = create_provider,
                               .ReleaseEp = release_provider,
                               .ValidateCompiledModelCompatibilityInfo = grade,
                               .CreateAllocator = create_allocator,
                               .ReleaseAllocator = release_allocator,
                               .CreateDataTransfer = create_transfer,
                               .IsStreamAware = is_stream_aware,
                               .CreateSyncStreamForDevice = create_stream};

OrtStatus *CreateEpFactories(char *registered, OrtApiBase *base, OrtLogger *logger,
                             OrtEpFactory **out, size_t room, size_t *made) {
#ifdef LINKS_BACKEND
    int toy_backend_version(void);
    if (!toy_backend_version()) abort();
#endif
    api = base->GetApi(VERSION);
    ep_api = api->GetEpApi();
    *out = &factory;
    *made = 1;
    return memory ? NULL : api->CreateMemoryInfo_V2("ToyPlugin", GPU, VENDOR, 0, 0, 0, 0, &memory);
}

OrtStatus *ReleaseEpFactory(OrtEpFactory *released) { return NULL; }

/* As Microsoft's plugins decide whether to report home. */
__attribute__((constructor)) static void load(void) {
    const char *choice = getenv("ORT_DISABLE_TELEMETRY");
    snprintf(seen_telemetry, sizeof seen_telemetry, "%s", choice && *choice == '1' ? "off" : "on");
}

/* As a static C++ object would, after the interpreter has gone. */
__attribute__((destructor)) static void unload(void) {
    if (memory) api->ReleaseMemoryInfo(memory);
}
