/* The process's one thread pool.
 *
 * A caller posts its tasks and works on them itself. Idle workers take a seat beside it, and it
 * waits only for those that did. Each seat has its own share of the tasks, so that a thread meets
 * the same data from step to step, and takes from the others' when that runs out. */
#pragma once
#include <stdint.h>

enum { POOL_MAX_THREADS = 63 };

/* `thread` is below the job's number of threads, and no two running tasks have the same. */
typedef void (*Task)(const void *context, int64_t index, int thread);

typedef struct Job Job;

/* A place to post tasks, or null if so many callers are at work that help is pointless. */
Job *pool_claim(void);
void pool_release(Job *job);

/* Returns when every task is done, or, once `*cancel` is set, when none is running. */
void pool_run(Job *job, int threads, int64_t count, Task task, const void *context,
              const int32_t *cancel);
