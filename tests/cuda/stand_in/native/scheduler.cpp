// Runs a grid on one core. Each thread is a coroutine, which yields at a
// shuffle or a barrier. A warp runs as far ahead of the others as it may, so
// that a missing barrier gives a wrong result.
#include <setjmp.h>
#include <ucontext.h>

#include "device.h"

extern "C" {
Coordinate threadIdx, blockIdx, blockDim, gridDim;
}

namespace {

constexpr int WARP = 32, MOST_THREADS = 1024, STACK_BYTES = 1 << 16;
enum State { FRESH, AT_SHUFFLE, AT_BARRIER, DONE, DIVERGED };

struct Thread {
  jmp_buf start, resume;
  State state;
  bool exists;
  unsigned shuffles;
  unsigned long long
      offered[2]; // a lane may be one shuffle ahead of its readers
  alignas(16) char stack[STACK_BYTES];
} threads[MOST_THREADS];

jmp_buf scheduler;
void (*kernel)(void *);
void *arguments;

void yield(State state) {
  Thread &self = threads[threadIdx.x];
  self.state = state;
  if (!_setjmp(self.resume))
    _longjmp(scheduler, 1);
}

void thread_main() {
  _setjmp(threads[threadIdx.x].start);
  kernel(arguments);
  yield(DONE);
}

// setcontext makes a system call, so it serves only to get onto the new stack.
[[noreturn]] void create(Thread &thread) {
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack = {thread.stack, 0, STACK_BYTES};
  makecontext(&context, thread_main, 0);
  thread.exists = true;
  setcontext(&context);
  __builtin_trap();
}

__attribute__((noinline)) void advance(unsigned index) {
  Thread &thread = threads[threadIdx.x = index];
  if (_setjmp(scheduler))
    return;
  if (!thread.exists)
    create(thread);
  _longjmp(thread.state == FRESH ? thread.start : thread.resume, 1);
}

State run_warp(unsigned first) {
  do {
    for (int lane = 0; lane < WARP; ++lane)
      advance(first + lane);
    for (int lane = 0; lane < WARP; ++lane)
      if (threads[first + lane].state != threads[first].state)
        return DIVERGED;
  } while (threads[first].state == AT_SHUFFLE);
  return threads[first].state;
}

State run_block() {
  const unsigned warps = blockDim.x / WARP;
  for (unsigned i = 0; i < blockDim.x; ++i)
    threads[i].state = FRESH, threads[i].shuffles = 0;
  State common;
  do {
    for (unsigned i = 0; i < warps; ++i) {
      const State state = run_warp((blockIdx.x % 2 ? warps - 1 - i : i) * WARP);
      if (state == DIVERGED || (i && state != common))
        return DIVERGED;
      common = state;
    }
  } while (common != DONE);
  return DONE;
}

} // namespace

extern "C" void __syncthreads() { yield(AT_BARRIER); }

extern "C" unsigned long long exchange_in_warp(unsigned long long value,
                                               int source_lane) {
  const unsigned self = threadIdx.x, turn = threads[self].shuffles++ % 2;
  threads[self].offered[turn] = value;
  yield(AT_SHUFFLE);
  return threads[self / WARP * WARP + source_lane].offered[turn];
}

// False if the threads did not all come to the same shuffles and barriers.
extern "C" bool run_grid(void (*entry)(void *), void *words, unsigned blocks,
                         unsigned width) {
  kernel = entry, arguments = words, gridDim.x = blocks, blockDim.x = width;
  for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x)
    if (run_block() != DONE)
      return false;
  return true;
}
