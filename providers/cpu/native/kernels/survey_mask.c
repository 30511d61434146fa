#include "kernels/attention.h"

typedef struct {
    const SurveyMaskArgs *args;
    const Run *run;
} Survey;

enum { STRETCH = 32 };

/* How many of `count` elements from `first` on are without effect, or else how many bury a key. */
INLINE int count_alike(const SurveyMaskArgs *args, const void *row, int64_t first, int count,
                       bool buried) {
    int alike = 0;
    if (args->type == TYPE_BOOL) {
        const uint8_t *flags = (const uint8_t *)row + first;
        bool wanted = buried == (bool)args->is_inverted;
        for (int i = 0; i < count; i++) alike += (flags[i] != 0) == wanted;
    } else {
        const float *bias = (const float *)row + first;
        for (int i = 0; i < count; i++) alike += buried ? bias[i] <= BURYING_SCORE : bias[i] == 0;
    }
    return alike;
}

static MaskRow survey_row(const SurveyMaskArgs *args, const void *row) {
    int64_t keys = args->mask.column ? args->keys : min_of(args->keys, 1), clear = 0, stop = keys;
    while (clear + STRETCH <= keys && count_alike(args, row, clear, STRETCH, false) == STRETCH)
        clear += STRETCH;
    while (clear < keys && count_alike(args, row, clear, 1, false)) clear++;
    while (stop >= STRETCH && count_alike(args, row, stop - STRETCH, STRETCH, true) == STRETCH)
        stop -= STRETCH;
    while (stop > 0 && count_alike(args, row, stop - 1, 1, true)) stop--;
    return (MaskRow){clear == keys ? args->keys : clear, stop == keys ? args->keys : stop};
}

static void survey_range(const void *context, int64_t begin, int64_t end, int thread) {
    const Survey *job = context;
    const SurveyMaskArgs *args = job->args;
    const Matrices *mask = &args->mask;
    MaskRow *output = at(job->run, args->output);
    (void)thread;
    for (int64_t index = begin; index < end; index++) {
        int64_t matrix = index / args->rows;
        int64_t offset = matrix / args->heads * mask->batch + matrix % args->heads * mask->head +
                         index % args->rows * mask->row;
        const char *data = at(job->run, mask->data);
        output[index] = survey_row(args, data + offset * (args->type == TYPE_BOOL ? 1 : 4));
    }
}

Status epkit_survey_mask(const SurveyMaskArgs *args, Run *run) {
    Survey job = {args, run};
    return run_ranges(run, args->batches * args->heads * args->rows, 20 + 0.1 * (double)args->keys,
                      survey_range, &job);
}
