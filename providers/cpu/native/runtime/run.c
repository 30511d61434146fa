#include "runtime/run.h"

#include "runtime/system.h"

enum {
    /* Handing work to a spinning thread and waiting for it takes under a microsecond. */
    NANOSECONDS_PER_THREAD = 2000,
    RANGES_PER_THREAD = 4,
    LONGEST_RANGE_NANOSECONDS = 200000,
};

typedef Status (*Kernel)(const void *args, Run *run);

int epkit_run(const int64_t *table, int64_t words, void *const *bases, int threads,
              uintptr_t cancel, int64_t *times, Progress *progress) {
    Run run = {.bases = bases,
               .threads = threads,
               .cancel = (const int32_t *)cancel,
               .fault = progress->fault,
               .end_of_steps = table + words};
    int64_t start = clock_nanoseconds(), now = start;
    while (progress->word < words && now - start < SLICE_NANOSECONDS) {
        const StepHeader *step = (const StepHeader *)(table + progress->word);
        Kernel kernel = (Kernel)(uintptr_t)step->kernel;
        run.next_step = table + progress->word + step->words;
        progress->status = is_cancelled(&run) ? STATUS_CANCELLED : kernel(step + 1, &run);
        if (progress->status != STATUS_OK) break;
        int64_t end = clock_nanoseconds();
        if (times) {
            times[2 * progress->step] = now;
            times[2 * progress->step + 1] = end;
        }
        now = end;
        progress->word += step->words;
        progress->step++;
    }
    if (run.job) pool_release(run.job);
    return progress->word == words;
}

int epkit_enter(Call *call) {
    int is_done = epkit_run(call->table, call->words, call->bases, call->threads, call->cancel,
                            NULL, &call->progress);
    if (is_done) call->progress = (Progress){0};
    return is_done;
}

int threads_for(const Run *run, double nanoseconds) {
    double affordable = nanoseconds / NANOSECONDS_PER_THREAD;
    return affordable >= run->threads ? run->threads : affordable >= 1 ? (int)affordable : 1;
}

Status run_tasks(Run *run, int threads, int64_t count, Task task, const void *context) {
    threads = (int)min_of(threads, count);
    if (threads > 1 && !run->job) run->job = pool_claim();
    if (threads > 1 && run->job) {
        pool_run(run->job, threads, count, task, context, run->cancel);
    } else {
        for (int64_t index = 0; index < count && !is_cancelled(run); index++)
            task(context, index, 0);
    }
    return is_cancelled(run) ? STATUS_CANCELLED : STATUS_OK;
}

typedef struct {
    RangeTask task;
    const void *context;
    int64_t count;
    int64_t ranges;
} Ranges;

static void run_range(const void *context, int64_t index, int thread) {
    const Ranges *all = context;
    int64_t each = all->count / all->ranges, longer = all->count % all->ranges;
    int64_t begin = index * each + min_of(index, longer);
    all->task(all->context, begin, begin + each + (index < longer), thread);
}

Status run_ranges(Run *run, int64_t count, double nanoseconds_each, RangeTask task,
                  const void *context) {
    double total = (double)count * nanoseconds_each;
    int threads = threads_for(run, total);
    int64_t ranges = threads > 1 ? threads * RANGES_PER_THREAD : 1;
    ranges = min_of(count, max_of(ranges, (int64_t)(total / LONGEST_RANGE_NANOSECONDS)));
    Ranges all = {.task = task, .context = context, .count = count, .ranges = ranges};
    return run_tasks(run, threads, ranges, run_range, &all);
}
