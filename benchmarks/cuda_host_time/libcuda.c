/* A libcuda.so.1 that shows one H100 and does no work. It stands for cuBLAS and
 * cuDNN too. Device addresses are made up, so results mean nothing. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

int idle(void) { return 0; }

/* NVRTC asks for the driver's private tables, and does without them. */
int cuGetExportTable(void) { return 1; }

double overlap;
static double launched;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + 1e-9 * time.tv_nsec;
}

static int launch(void) {
  launched = launched ? launched : now();
  return 0;
}

static int wait(void) {
  overlap += launched ? now() - launched : 0;
  return launched = 0;
}

static int give_handle(uint64_t *handle) {
  static uint64_t last;
  *handle = ++last;
  return 0;
}

static int allocate(uint64_t *address, size_t bytes) {
  static uint64_t next = 0x100000000000;
  *address = next;
  next += (bytes + 511) / 256 * 256;
  return 0;
}

static int allocate_pinned(void **address, size_t bytes) {
  *address = aligned_alloc(256, (bytes + 255) / 256 * 256);
  return 0;
}

static int end_capture(void *stream, uint64_t *graph) {
  return give_handle(graph);
}

static int describe_capture(void *stream, int *status, uint64_t *id,
                            uint64_t *graph, const uint64_t **nodes,
                            const uint64_t **edges, size_t *count) {
  static uint64_t node, edge;
  *status = 1, *nodes = &node, *edges = &edge, *count = 1;
  return give_handle(&node);
}

int cuInit(void) { return 0; }
int cuDriverGetVersion(int *version) { return *version = 13000, 0; }
int cuDeviceGetCount(int *count) { return *count = 1, 0; }
int cuDeviceGet(int *device) { return *device = 0; }
int cuDeviceGetName(char *name) { return strcpy(name, "Idle"), 0; }
int cuDeviceGetPCIBusId(char *id) { return strcpy(id, "0000:00:00.0"), 0; }
int cuDeviceTotalMem_v2(size_t *bytes) { return *bytes = 80ull << 30, 0; }

int cuDeviceGetAttribute(int *value, int attribute) {
  static const int h100[] = {
      [13] = 1980000, [16] = 132, [36] = 2619000, [37] = 5120, [75] = 9};
  *value = attribute <= 75 ? h100[attribute] : 0;
  return 0;
}

int cublasLtMatmulAlgoGetHeuristic(void *handle, void *operation, void *a,
                                   void *b, void *c, void *d, void *preference,
                                   int wanted, void *results, int *count) {
  *count = 1;
  return 0;
}

int cuGetProcAddress_v2(const char *name, void **function) {
  static const struct {
    const char *name;
    void *function;
  } known[] = {{"cuDeviceGet", cuDeviceGet},
               {"cuLaunchKernel", launch},
               {"cuGraphLaunch", launch},
               {"cuStreamSynchronize", wait},
               {"cuMemAlloc", allocate},
               {"cuMemHostAlloc", allocate_pinned},
               {"cuStreamEndCapture", end_capture},
               {"cuStreamGetCaptureInfo", describe_capture},
               {"cuDevicePrimaryCtxRetain", give_handle},
               {"cuStreamCreate", give_handle},
               {"cuEventCreate", give_handle},
               {"cuModuleLoadData", give_handle},
               {"cuModuleGetFunction", give_handle},
               {"cuGraphCreate", give_handle},
               {"cuGraphAddKernelNode", give_handle},
               {"cuGraphInstantiateWithFlags", give_handle}};
  *function = idle;
  for (size_t i = 0; i < sizeof known / sizeof *known; i++)
    if (!strcmp(name, known[i].name))
      *function = known[i].function;
  return 0;
}
