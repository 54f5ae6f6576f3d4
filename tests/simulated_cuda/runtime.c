// A preloaded stand-in for the CUDA runtime. Device memory is host memory, and kernels do nothing.
// Each stream has a clock, which only torch.cuda._sleep advances. As with a real driver, a process that was
// forked after the first use cannot use it.
#define _GNU_SOURCE
#include <cuda_runtime_api.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

#define CARDS 2
#define HERTZ 1.98e9
#define MAX_STREAMS 1024

static pid_t owner;
static __thread int device;
static double busy_until[MAX_STREAMS];
static long last_stream = 2;  // 0 to 2 are CUDA's own handles
static const void *sleep_kernel;

#define SUCCEEDS(name) int name##_(void) __asm__(#name); int name##_(void) { return 0; }
SUCCEEDS(cudaGetLastError)
SUCCEEDS(cudaPeekAtLastError)
SUCCEEDS(cudaStreamDestroy)
SUCCEEDS(cudaThreadExchangeStreamCaptureMode)
SUCCEEDS(cudaFuncSetAttribute)
SUCCEEDS(__cudaRegisterFatBinaryEnd)
SUCCEEDS(__cudaUnregisterFatBinary)
SUCCEEDS(__cudaRegisterVar)

// The driver and its cards

static cudaError_t start_driver(void) {
  if (!owner) owner = getpid();
  return owner == getpid() ? cudaSuccess : cudaErrorInitializationError;
}

int simulated_driver_started(void) { return owner != 0; }

static size_t card_bytes(void) {
  const char *gigabytes = getenv("SIMULATED_CUDA_GB");
  return (gigabytes ? atof(gigabytes) : 80) * 1e9;
}

int cuInit(unsigned flags) { return start_driver(); }
int cuCtxGetCurrent(void **context) { *context = &owner; return 0; }

int cuDevicePrimaryCtxGetState(int card, unsigned *flags, int *active) {
  *flags = 0;
  *active = owner == getpid();
  return 0;
}

cudaError_t cudaGetDeviceCount(int *count) {
  const char *visible = getenv("CUDA_VISIBLE_DEVICES");
  *count = visible && !*visible ? 0 : CARDS;
  return *count ? start_driver() : cudaErrorNoDevice;
}

cudaError_t cudaGetDevice(int *card) { *card = device; return start_driver(); }
cudaError_t cudaSetDevice(int card) { device = card; return start_driver(); }
cudaError_t cudaDriverGetVersion(int *version) { *version = CUDART_VERSION; return 0; }
cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr name, int card) { *value = 0; return 0; }

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *properties, int card) {
  *properties = (struct cudaDeviceProp){
      .major = 9, .l2CacheSize = 1 << 20, .totalGlobalMem = card_bytes(), .multiProcessorCount = 132,
      .warpSize = 32, .maxThreadsPerBlock = 1024, .maxThreadsPerMultiProcessor = 2048};
  strcpy(properties->name, card ? "simulated (second card)" : "simulated");
  return start_driver();
}

// Memory

cudaError_t cudaMemGetInfo(size_t *available, size_t *total) { *available = *total = card_bytes(); return 0; }
cudaError_t cudaHostAlloc(void **address, size_t size, unsigned flags) { return cudaMalloc(address, size); }
cudaError_t cudaFree(void *address) { free(address); return 0; }
cudaError_t cudaFreeHost(void *address) { free(address); return 0; }

// In exclusive-process mode, the first process that allocates holds the card until it ends.
static int is_held_by_another(void) {
  static int lock;
  const char *path = getenv("SIMULATED_CUDA_EXCLUSIVE");
  if (path && !lock) lock = open(path, O_CREAT | O_RDWR | O_CLOEXEC, 0600);
  return path && flock(lock, LOCK_EX | LOCK_NB);
}

cudaError_t cudaMalloc(void **address, size_t size) {
  if (is_held_by_another()) return cudaErrorDevicesUnavailable;
  return size > card_bytes() || posix_memalign(address, 512, size) ? cudaErrorMemoryAllocation : 0;
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t size, enum cudaMemcpyKind kind, cudaStream_t stream) {
  memmove(to, from, size);
  return 0;
}

cudaError_t cudaMemsetAsync(void *to, int value, size_t size, cudaStream_t stream) {
  memset(to, value, size);
  return 0;
}

// Streams

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + 1e-9 * time.tv_nsec;
}

static double later(double a, double b) { return a > b ? a : b; }
static double idle_at(cudaStream_t stream) { return later(busy_until[(long)stream], now()); }
static cudaError_t has_passed(double time) { return time > now() ? cudaErrorNotReady : 0; }

static cudaError_t wait_until(double time) {
  while (now() < time) {}
  return 0;
}

cudaError_t cudaDeviceGetStreamPriorityRange(int *least, int *greatest) { *least = 0; *greatest = -1; return 0; }
cudaError_t cudaStreamQuery(cudaStream_t stream) { return has_passed(busy_until[(long)stream]); }
cudaError_t cudaStreamSynchronize(cudaStream_t stream) { return wait_until(busy_until[(long)stream]); }
cudaError_t cudaStreamIsCapturing(cudaStream_t stream, enum cudaStreamCaptureStatus *status) { *status = 0; return 0; }

cudaError_t cudaStreamCreateWithPriority(cudaStream_t *stream, unsigned flags, int priority) {
  *stream = (cudaStream_t)++last_stream;
  return 0;
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, enum cudaStreamCaptureStatus *status, unsigned long long *id,
                                     cudaGraph_t *graph, const cudaGraphNode_t **nodes,
                                     const cudaGraphEdgeData **edges, size_t *count) {
  return cudaStreamIsCapturing(stream, status);
}

cudaError_t cudaDeviceSynchronize(void) {
  for (long stream = 0; stream <= last_stream; stream++)
    if (busy_until[stream]) wait_until(busy_until[stream]);
  return 0;
}

// Events: each is the time at which its stream reaches it

#define TIME(event) (*(double *)(event))

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags) { *event = calloc(1, sizeof(double)); return 0; }
cudaError_t cudaEventDestroy(cudaEvent_t event) { free(event); return 0; }
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) { TIME(event) = idle_at(stream); return 0; }
cudaError_t cudaEventQuery(cudaEvent_t event) { return has_passed(TIME(event)); }
cudaError_t cudaEventSynchronize(cudaEvent_t event) { return wait_until(TIME(event)); }

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
  return cudaEventRecord(event, stream);
}

cudaError_t cudaEventElapsedTime(float *milliseconds, cudaEvent_t start, cudaEvent_t end) {
  *milliseconds = 1000 * (TIME(end) - TIME(start));
  return 0;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  busy_until[(long)stream] = later(busy_until[(long)stream], TIME(event));
  return 0;
}

// Kernels

void **__cudaRegisterFatBinary(void *binary) {
  static void *handle;
  return &handle;
}

void __cudaRegisterFunction(void **handle, const char *kernel, char *name) {
  if (strstr(name, "spin_kernel")) sleep_kernel = kernel;
}

int __cudaGetKernel(const void **kernel, const void *function) { *kernel = function; return 0; }

int __cudaLaunchKernel(const void *kernel, dim3 grid, dim3 block, void **arguments, size_t shared, cudaStream_t stream) {
  if (kernel == sleep_kernel) busy_until[(long)stream] = idle_at(stream) + *(long *)arguments[0] / HERTZ;
  return 0;
}

cudaError_t cudaLaunchKernel(const void *kernel, dim3 grid, dim3 block, void **arguments, size_t shared,
                             cudaStream_t stream) {
  return __cudaLaunchKernel(kernel, grid, block, arguments, shared, stream);
}
